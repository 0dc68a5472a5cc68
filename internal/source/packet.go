package source

import (
	"bytes"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// The packets that have no content. go-git's reader knows no delimiter.
const (
	flushPacket     = "0000"
	delimiterPacket = "0001"
)

// packet is one pkt-line, with the four digits of its length.
type packet []byte

func (p packet) isFlush() bool { return string(p) == flushPacket }

func (p packet) line() string { return strings.TrimSuffix(string(p[min(len(p), 4):]), "\n") }

// readPacket reads no further than the packet's end. An ERR packet is an error.
func readPacket(from io.Reader) (packet, error) {
	head := make(packet, 4)
	if _, err := io.ReadFull(from, head); err != nil {
		return nil, fmt.Errorf("the answer ends early: %w", err)
	}
	if head.isFlush() || string(head) == delimiterPacket {
		return head, nil
	}
	length, err := strconv.ParseUint(string(head), 16, 16)
	if err != nil || length < 4 {
		return nil, fmt.Errorf("the server did not answer as a git repository, but with %q", head)
	}
	p := make(packet, length)
	copy(p, head)
	if _, err := io.ReadFull(from, p[4:]); err != nil {
		return nil, fmt.Errorf("the answer ends early: %w", err)
	}
	if reason, ok := bytes.CutPrefix(p[4:], []byte("ERR ")); ok {
		return nil, fmt.Errorf("the server refused: %.300q", bytes.TrimSpace(reason))
	}
	return p, nil
}

// readToFlush returns packets up to and including a flush, and reads no further.
func readToFlush(from io.Reader) (data []byte, err error) {
	for {
		p, err := readPacket(from)
		if err != nil {
			return nil, err
		}
		data = append(data, p...)
		if p.isFlush() {
			return data, nil
		}
	}
}
