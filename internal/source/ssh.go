package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/ssh"

	"github.com/pushboat/pushboat/internal/manifest"
)

const maxStderrBytes = 4 << 10

// sshDialer logs in with one key and nothing else: no agent, and no file of the user's.
type sshDialer struct {
	git        *Git
	key        []byte
	knownHosts []byte
}

func (g *Git) newSSHDialer(r Remote) (*sshDialer, error) {
	if len(bytes.TrimSpace(r.SSHKey)) == 0 {
		return nil, errors.New("an SSH URL needs a private key (ssh-privatekey in the Secret), and none was given")
	}
	return &sshDialer{git: g, key: tidy(r.SSHKey), knownHosts: tidy(r.KnownHosts)}, nil
}

// tidy undoes what editors and YAML do to pasted text.
func tidy(data []byte) []byte {
	var tidied []byte
	for line := range bytes.Lines(manifest.FollowMark(data)) {
		tidied = append(append(tidied, bytes.TrimSpace(line)...), '\n')
	}
	return tidied
}

func (d *sshDialer) signer() (ssh.Signer, error) {
	signer, err := ssh.ParsePrivateKey(d.key)
	switch {
	case errors.As(err, new(*ssh.PassphraseMissingError)):
		return nil, errors.New("the SSH private key has a passphrase, which is not supported: remove it with ssh-keygen -p")
	case err != nil:
		return nil, fmt.Errorf("the SSH private key is not one in OpenSSH or PEM form: %w", err)
	}
	return signer, nil
}

// connect returns a client whose connection ends with ctx, or with hangUp.
func (d *sshDialer) connect(ctx context.Context, r *repository) (client *ssh.Client, hangUp func(), err error) {
	signer, err := d.signer()
	if err != nil {
		return nil, nil, fmt.Errorf("connect to %s: %w", r, err)
	}
	keys, err := d.hostKeys(r.host)
	if err != nil {
		return nil, nil, err
	}
	raw, err := d.git.tunnel(ctx, r.host)
	if err != nil {
		return nil, nil, &UnavailableError{Host: r.host, Err: err}
	}
	// Package ssh knows no contexts, but gives up when its connection closes.
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	hangUp = func() {
		stop()
		_ = raw.Close()
	}

	var trusted atomic.Bool
	conn, channels, requests, err := ssh.NewClientConn(raw, r.host, &ssh.ClientConfig{
		Config: ssh.Config{KeyExchanges: keyExchanges()},
		User:   r.url.User.Username(),
		Auth:   []ssh.AuthMethod{ssh.PublicKeys(signer)},
		HostKeyCallback: func(host string, remote net.Addr, key ssh.PublicKey) error {
			err := keys.verify(host, remote, key)
			trusted.Store(err == nil)
			return err
		},
		HostKeyAlgorithms: keys.algorithms(),
	})
	if err == nil {
		return ssh.NewClient(conn, channels, requests), hangUp, nil
	}
	hangUp()
	var identity *hostKeyError
	switch {
	case errors.As(err, &identity):
		return nil, nil, identity
	case errors.As(err, new(*ssh.AlgorithmNegotiationError)):
		return nil, nil, fmt.Errorf("connect to %s: %w", r, err)
	case !trusted.Load(), connectionBroke(err):
		return nil, nil, &UnavailableError{Host: r.host, Err: err}
	}
	return nil, nil, fmt.Errorf("%s refused the SSH key %s for the user %s: add its public key to the repository's deploy keys (%w)",
		r.host, ssh.FingerprintSHA256(signer.PublicKey()), r.url.User.Username(), err)
}

// keyExchanges adds to package ssh's defaults the sound ones that it leaves out, which are all
// that some servers offer. The default with SHA-1 comes last, for servers that have no other.
func keyExchanges() []string {
	return append(ssh.SupportedAlgorithms().KeyExchanges, ssh.InsecureKeyExchangeDH14SHA1)
}

func connectionBroke(err error) bool {
	return errors.As(err, new(net.Error)) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// uploadPackCommand quotes the path for the server's shell, as git does.
func uploadPackCommand(path string) string {
	if strings.HasPrefix(path, "/~") {
		path = path[1:]
	}
	return "git-upload-pack '" + strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(path) + "'"
}

// startSSH runs git-upload-pack on the server, and reads what that opens with.
func (r *repository) startSSH(ctx context.Context, p protocol) (body *answer, stdin io.WriteCloser, greeting []byte, err error) {
	client, hangUp, err := r.ssh.connect(ctx, r)
	if err != nil {
		return nil, nil, nil, err
	}
	command := &sshCommand{hangUp: hangUp}
	body = &answer{repo: r, body: command}
	if stdin, err = command.start(client, uploadPackCommand(r.url.Path), p); err != nil {
		body.close()
		return nil, nil, nil, &UnavailableError{Host: r.host, Err: fmt.Errorf("start git-upload-pack: %w", err)}
	}
	body.limit("the list of refs", maxListingBytes)
	if greeting, err = readToFlush(body); err != nil {
		body.close()
		return nil, nil, nil, fmt.Errorf("list %s: %w", r, body.explain(err))
	}
	body.read = 0
	return body, stdin, greeting, nil
}

func (r *repository) listSSH(ctx context.Context, p protocol, wanted refPrefixes) (*listing, error) {
	body, stdin, greeting, err := r.startSSH(ctx, p)
	if err != nil {
		return nil, err
	}
	defer body.close()
	defer func() {
		// Saying that nothing more is wanted keeps an error out of the server's log.
		_, _ = io.WriteString(stdin, flushPacket)
		_ = stdin.Close()
	}()
	l, err := body.decodeGreeting(greeting, r.url)
	if err != nil || l.covers(wanted) {
		return l, err
	}
	return l.with(wanted, func(message []byte) (*answer, error) {
		_, _ = stdin.Write(message) // if the server has stopped listening, its answer says why
		return &answer{repo: r, body: io.NopCloser(body)}, nil
	})
}

func (r *repository) requestSSH(ctx context.Context, p protocol, message []byte) (*answer, error) {
	body, stdin, greeting, err := r.startSSH(ctx, p)
	if err != nil {
		return nil, err
	}
	if _, isVersion2 := greetingLines(greeting); isVersion2 != (p == version2) {
		body.close()
		return nil, errors.New("the server has changed its version of the protocol")
	}
	// If the server has stopped listening, its answer says why.
	_, _ = stdin.Write(message)
	_ = stdin.Close()
	return body, nil
}

// exitError is the failure of the server's command, as opposed to the connection's.
type exitError struct {
	status int
	stderr string
}

func (e *exitError) Error() string {
	return fmt.Sprintf("the server refused: check the URL, and that the key may read it (exit status %d, %.300q)", e.status, e.stderr)
}

// sshCommand is a command's output. In place of the end, it reads as the error
// that the command or its connection ended with.
type sshCommand struct {
	hangUp  func()
	session *ssh.Session
	stdout  io.Reader
	stderr  headBuffer
	end     error
}

func (c *sshCommand) start(client *ssh.Client, command string, p protocol) (stdin io.WriteCloser, err error) {
	if c.session, err = client.NewSession(); err != nil {
		return nil, err
	}
	if p != oldProtocol {
		// Like OpenSSH, this asks for no reply. A server that drops the variable speaks the old protocol.
		variable := struct{ Name, Value string }{"GIT_PROTOCOL", string(p)}
		if _, err := c.session.SendRequest("env", false, ssh.Marshal(variable)); err != nil {
			return nil, err
		}
	}
	c.session.Stderr = &c.stderr
	if c.stdout, err = c.session.StdoutPipe(); err != nil {
		return nil, err
	}
	if stdin, err = c.session.StdinPipe(); err != nil {
		return nil, err
	}
	return stdin, c.session.Start(command)
}

func (c *sshCommand) Read(p []byte) (int, error) {
	if c.end != nil {
		return 0, c.end
	}
	n, err := c.stdout.Read(p)
	if n > 0 || !errors.Is(err, io.EOF) {
		return n, err
	}
	c.end = cmp.Or(c.session.Wait(), io.EOF)
	if exit, ok := errors.AsType[*ssh.ExitError](c.end); ok {
		c.end = &exitError{exit.ExitStatus(), strings.Join(strings.Fields(string(c.stderr)), " ")}
	}
	return 0, c.end
}

func (c *sshCommand) Close() error {
	c.hangUp()
	return nil
}

// headBuffer keeps the start of what is written to it.
type headBuffer []byte

func (b *headBuffer) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxStderrBytes-len(*b))]...)
	return len(p), nil
}
