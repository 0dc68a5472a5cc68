package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/pushboat/pushboat/internal/state"
	"github.com/pushboat/pushboat/internal/testenv"
)

// countedPolls is how many polls the figure is the mean of.
const countedPolls = 5

func pollManyRefs(s *stage) {
	s.measure("many-refs", fmt.Sprintf("A poll of a repository with %d refs", s.refs), func(r *result) {
		in, cluster := s.newInstallation(), s.newPlace(s.apis[0])
		shop := &gitRepo{in, shopName, s.git.Repo(s.t, "team/"+shopName)}
		s.addRefs(shop.repo, shop.repo.Commit(smallBundles(0, 1, s.newValue())))
		address := strings.TrimPrefix(s.git.URL, "http://")
		link := testenv.NewLink(s.t, address)
		url := strings.Replace(shop.repo.URL, address, link.Addr, 1)
		kilobytesOf := func(part func()) float64 {
			before := link.Relayed()
			part()
			return float64(link.Relayed()-before) / 1e3
		}
		floor := kilobytesOf(func() {
			shop.repo.Git("-c", "protocol.version=2", "fetch", "--quiet", "--no-tags", url, "refs/heads/main")
		})

		in.configure(clusterYAML(cluster, shopName), gitRepoYAML(shopName, url, "pollingInterval: 3s, "+targeting(shopName)))
		shop.start(1)
		m := in.meter(r, "polls")
		defer m.close()
		var polls int
		var polled float64
		m.during(func() {
			in.awaitPolls(1) // so that none is under way
			polled = kilobytesOf(func() { polls = in.awaitPolls(countedPolls) })
		})
		commit, value := shop.changeFirstBundle()
		found := kilobytesOf(func() { shop.awaitReady(commit, 1) })
		s.verify([]place{cluster}, 1, value)

		r.limit("Traffic of a poll", kilobytes, polled/float64(polls), 10)
		r.contrast("The same", kilobytes, polled/float64(polls), floor, "git fetch of the one ref")
		r.show("Traffic of a poll that finds a commit", kilobytes, found)
		r.note("Traffic is that of the TCP connections, both ways and without TLS. The figure is the mean of %d polls. The refs are branches, tags and pull requests in equal parts.", polls)
	})
}

// addRefs writes the server's packed-refs, since as many pushes or files would take minutes.
func (s *stage) addRefs(repo *testenv.Repo, commit string) {
	patterns := []string{"refs/heads/feature-%07d", "refs/pull/%07d/head", "refs/tags/build-%07d"}
	refs := []byte("# pack-refs with: peeled fully-peeled sorted \n")
	for i := range s.refs {
		refs = fmt.Appendf(refs, "%s "+patterns[i*len(patterns)/s.refs]+"\n", commit, i)
	}
	s.must(os.WriteFile(filepath.Join(repo.BareDir, "packed-refs"), refs, 0o600))
	if listed := strings.Count(repo.Git("ls-remote", "--refs", "origin"), "\n") + 1; listed != s.refs+1 {
		s.t.Fatalf("the repository lists %d refs, want %d and main", listed, s.refs)
	}
}

// awaitPolls returns how many fetch jobs have ended, as soon as there are enough.
func (in *installation) awaitPolls(enough int) (polls int) {
	before := in.jobsRun(state.FetchJob)
	in.await(func() error {
		in.sleep(50 * time.Millisecond)
		if polls = in.jobsRun(state.FetchJob) - before; polls < enough {
			return fmt.Errorf("%d of %d polls have been made", polls, enough)
		}
		return nil
	})
	return polls
}
