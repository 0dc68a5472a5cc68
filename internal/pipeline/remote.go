package pipeline

import (
	"errors"
	"strings"

	"github.com/pushboat/pushboat/internal/config"
	"github.com/pushboat/pushboat/internal/source"
)

func remoteOf(snapshot *config.Snapshot, repo *config.Repo) (source.Remote, error) {
	secret, err := snapshot.GitSecret(repo)
	if err != nil {
		return source.Remote{}, err
	}
	if repo.Spec.Revision != "" {
		return source.Remote{}, errors.New("spec.revision is not supported yet: use spec.branch")
	}
	return source.Remote{
		URL: strings.TrimSpace(repo.Spec.Repo), Branch: repo.Spec.Branch,
		Username: strings.TrimSpace(string(secret.Data["username"])), Password: strings.TrimRight(string(secret.Data["password"]), "\r\n"),
		CABundle: repo.Spec.CABundle, InsecureSkipTLSVerify: repo.Spec.InsecureSkipTLSVerify,
	}, nil
}
