package webhook

import (
	"errors"
	"strings"
)

const (
	branchPrefix = "refs/heads/"
	tagPrefix    = "refs/tags/"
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
	var announcements []Announcement
	for _, repo := range repos {
		if commit, ok := commits[trackedRef(repo, p.defaultBranch)]; ok {
			announcements = append(announcements, Announcement{Repo: repo.Name, Commit: commit})
		}
	}
	return announcements
}

// anyBranch is not a valid name for a ref.
const anyBranch = branchPrefix + "*"

func trackedRef(repo *Repo, defaultBranch string) string {
	switch {
	case repo.Revision != "":
		return qualify(tagPrefix, repo.Revision)
	case repo.Branch != "":
		return qualify(branchPrefix, repo.Branch)
	case defaultBranch != "":
		return qualify(branchPrefix, defaultBranch)
	default:
		return anyBranch
	}
}

func describeTracked(repo *Repo, defaultBranch string) string {
	switch {
	case repo.Revision != "":
		return "revision " + repo.Revision
	case repo.Branch == "" && defaultBranch == "":
		return "the default branch"
	default:
		return trackedRef(repo, defaultBranch)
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
