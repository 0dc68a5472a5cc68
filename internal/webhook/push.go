package webhook

import (
	"cmp"
	"errors"
	"strings"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
	head         = "HEAD"
)

var errNoRef = errors.New("the push names no ref")

// push is a verified payload, in the same form for every provider.
type push struct {
	updates []update
	// defaultBranch is empty when the provider does not say.
	defaultBranch string
}

// update is one moved or deleted ref. ref is a full name; commit may be empty.
type update struct{ ref, commit string }

func (p push) refs() []string {
	refs := make([]string, len(p.updates))
	for i, u := range p.updates {
		refs[i] = u.ref
	}
	return refs
}

// announcements returns one Announcement for each of repos whose ref changed.
func (p push) announcements(repos []*Repo) []Announcement {
	commits := p.commits()
	var announcements []Announcement
	for _, repo := range repos {
		if ref, ok := p.followedRef(repo, commits); ok {
			announcements = append(announcements, Announcement{Repo: repo.Name, Commit: commits[ref]})
		}
	}
	return announcements
}

// commits returns the new commit of each ref that changed, and of anyBranch.
func (p push) commits() map[string]string {
	// A GitRepo that several different commits may concern is told none of them.
	commits := make(map[string]string, len(p.updates))
	note := func(ref, commit string) {
		if earlier, ok := commits[ref]; ok && earlier != commit {
			commit = ""
		}
		commits[ref] = commit
	}
	for _, u := range p.updates {
		note(u.ref, u.commit)
		if strings.HasPrefix(u.ref, branchPrefix) {
			note(anyBranch, u.commit)
		}
	}
	return commits
}

// followedRef returns the changed ref that a GitRepo follows. If there is none, it returns what the GitRepo tracks instead.
func (p push) followedRef(repo *Repo, commits map[string]string) (ref string, changed bool) {
	refs := trackedRefs(repo, p.defaultBranch)
	for _, ref := range refs {
		if _, ok := commits[ref]; ok {
			return ref, true
		}
	}
	if len(refs) == 1 {
		return refs[0], false
	}
	return repo.Revision, false
}

// anyBranch is not a valid name for a ref.
const anyBranch = branchPrefix + "*"

// trackedRefs lists the refs that a GitRepo may mean, in the order in which a worker looks for
// them. Only the git server knows whether a revision such as "stable" is a tag or a branch.
func trackedRefs(repo *Repo, defaultBranch string) []string {
	revision := strings.TrimSpace(repo.Revision)
	name := cmp.Or(revision, repo.Branch, head)
	switch {
	case name == head && defaultBranch == "":
		return []string{anyBranch}
	case name == head:
		return []string{qualify(branchPrefix, defaultBranch)}
	case isFullRef(name):
		return []string{name}
	case revision == "":
		return []string{branchPrefix + name}
	case commitID(revision) != "":
		return nil
	case isFullRef("refs/" + name):
		return []string{"refs/" + name, tagPrefix + name, branchPrefix + name}
	}
	return []string{tagPrefix + name, branchPrefix + name}
}

func isFullRef(name string) bool {
	return strings.HasPrefix(name, branchPrefix) || strings.HasPrefix(name, tagPrefix)
}

func describeTracked(repo *Repo, defaultBranch string) string {
	switch refs := trackedRefs(repo, defaultBranch); {
	case len(refs) != 1:
		return "revision " + repo.Revision
	case refs[0] == anyBranch:
		return "the default branch"
	default:
		return refs[0]
	}
}

func qualify(prefix, name string) string {
	if name == "" || strings.HasPrefix(name, prefix) {
		return name
	}
	return prefix + name
}

// namedRef gives the full name of a ref that a payload spells as a type and a short name.
func namedRef(refType, name string) string {
	if refType == "tag" || refType == "annotated_tag" {
		return qualify(tagPrefix, name)
	}
	return qualify(branchPrefix, name)
}

// moved describes a push of one ref to after. For an annotated tag, after is the
// tag object and peeled its commit.
func moved(ref, after, peeled, defaultBranch string) push {
	commit := commitID(after)
	if commit != "" && strings.HasPrefix(ref, tagPrefix) && commitID(peeled) != "" {
		commit = commitID(peeled)
	}
	return push{updates: []update{{ref, commit}}, defaultBranch: defaultBranch}
}

// commitID returns s in lower case if it is a SHA-1 or SHA-256 hash other than
// zero, else "".
func commitID(s string) string {
	isHash := (len(s) == 40 || len(s) == 64) && strings.Trim(s, "0123456789abcdefABCDEF") == ""
	if !isHash || strings.Trim(s, "0") == "" {
		return ""
	}
	return strings.ToLower(s)
}
