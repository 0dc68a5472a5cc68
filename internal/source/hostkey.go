package source

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// hostKeyError refuses a server's identity, which only a person can put right.
type hostKeyError struct{ message string }

func (e *hostKeyError) Error() string { return e.message }

// hostKeys is what known_hosts says about one host:port.
type hostKeys struct {
	host      string
	check     ssh.HostKeyCallback
	types     []string // of the keys listed for it
	authority bool     // whether one of them signs certificates
	malformed error
}

func (d *sshDialer) hostKeys(host string) (*hostKeys, error) {
	// The parser reads only files.
	file, err := d.git.cache.createTemp()
	if err != nil {
		return nil, fmt.Errorf("write to the git cache: %w", err)
	}
	defer os.Remove(file.Name())
	defer file.Close()
	if _, err := file.Write(d.knownHosts); err != nil {
		return nil, fmt.Errorf("write to the git cache: %w", err)
	}
	k := &hostKeys{host: host}
	if k.check, err = knownhosts.New(file.Name()); err != nil {
		// The connection still goes ahead, so that the error can quote the server's key.
		k.malformed = errors.New(strings.TrimPrefix(err.Error(), "knownhosts: "+file.Name()+": "))
		k.check = func(string, net.Addr, ssh.PublicKey) error { return &knownhosts.KeyError{} }
	}

	// The parser lists a host's known keys only when it refuses another, so it is shown a dummy.
	dummy, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		return nil, err
	}
	if refusal, ok := errors.AsType[*knownhosts.KeyError](k.check(host, &net.TCPAddr{}, dummy)); ok {
		lines := bytes.Split(d.knownHosts, []byte("\n"))
		for _, known := range refusal.Want {
			k.types = append(k.types, known.Key.Type())
			k.authority = k.authority || bytes.HasPrefix(bytes.TrimSpace(lines[known.Line-1]), []byte("@cert-authority"))
		}
	}
	return k, nil
}

// algorithms puts the known types of key first, or a server with several keys
// might show one that is not listed. The others follow, so that a refusal can
// name the key that the server has.
func (k *hostKeys) algorithms() []string {
	var certificates, known, others []string
	// SHA-1 signatures come last, for servers that have no others.
	for _, algorithm := range append(ssh.SupportedAlgorithms().HostKeys, ssh.KeyAlgoRSA) {
		keyType := algorithm
		if algorithm == ssh.KeyAlgoRSASHA256 || algorithm == ssh.KeyAlgoRSASHA512 {
			keyType = ssh.KeyAlgoRSA
		}
		switch {
		case strings.Contains(algorithm, "-cert-"):
			if k.authority {
				certificates = append(certificates, algorithm)
			}
		case slices.Contains(k.types, keyType):
			known = append(known, algorithm)
		default:
			others = append(others, algorithm)
		}
	}
	return slices.Concat(certificates, known, others)
}

func (k *hostKeys) verify(_ string, _ net.Addr, key ssh.PublicKey) error {
	err := k.check(k.host, &net.TCPAddr{}, key)
	if err == nil {
		return nil
	}
	shown := fmt.Sprintf("the SSH host key of %s (%s %s)", k.host, key.Type(), ssh.FingerprintSHA256(key))
	line := knownhosts.Line([]string{k.host}, key)
	var refusal *knownhosts.KeyError
	switch {
	case k.malformed != nil:
		return &hostKeyError{fmt.Sprintf("%s cannot be checked, as known_hosts is malformed (%v); if the fingerprint is right, the line should be: %s", shown, k.malformed, line)}
	case !errors.As(err, &refusal):
		return &hostKeyError{fmt.Sprintf("%s is refused: %v", shown, err)}
	case len(refusal.Want) == 0:
		return &hostKeyError{fmt.Sprintf("%s is unknown; if the fingerprint is right, add this line to known_hosts: %s", shown, line)}
	}
	return &hostKeyError{fmt.Sprintf("%s has changed, or another machine is answering; if the server's owner confirms the fingerprint, replace line %d of known_hosts with: %s", shown, refusal.Want[0].Line, line)}
}
