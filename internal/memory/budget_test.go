package memory

import "testing"

func TestTotalIsTheContainersLimitOrElseTheCharts(t *testing.T) {
	const gib = 1 << 30
	for _, c := range []struct{ container, machine, want uint64 }{
		{2 * gib, 64 * gib, 2 * gib},
		{16 * gib, 64 * gib, 16 * gib},
		{16 * gib, 8 * gib, 8 * gib},
		{0, 64 * gib, 4 * gib},
		{0, 2 * gib, 2 * gib},
		{0, 0, 4 * gib},
		{1 << 20, 0, MinTotal},
	} {
		if got := chooseTotal(c.container, c.machine); uint64(got) != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestPartsOfABudgetFitInIt(t *testing.T) {
	for _, c := range []struct{ total, asked, render int64 }{
		{4096, 0, 1024}, {4096, 64, 64}, {4096, 2000, 2000}, {4096, 8192, 2048}, {1024, 0, 256}, {256, 1024, 128}, {65536, 0, 1024},
	} {
		b := Divide(c.total<<20, c.asked<<20)
		fits := b.Process+b.Renders < b.Total && b.Jobs > 0 && b.Jobs+b.Caches < b.Process
		if b.OneRender != c.render<<20 || !fits || b.RenderPool().largest() < b.OneRender {
			t.Errorf("%+v: got %+v", c, b)
		}
	}
}

func TestALargeHeapHoldsLessGarbage(t *testing.T) {
	for liveMiB, want := range map[int64][2]int{0: {200, 100}, 40: {200, 100}, 256: {100, 100}, 512: {50, 50}, 4096: {33, 33}} {
		if got := [2]int{growthPercent(liveMiB<<20, false), growthPercent(liveMiB<<20, true)}; got != want {
			t.Errorf("a heap of %d MiB may grow by %d%%, without and with heavy jobs, want %d%%", liveMiB, got, want)
		}
	}
}
