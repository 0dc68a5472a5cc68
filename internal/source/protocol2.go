package source

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
)

// This file holds version 2 of git's protocol, which go-git does not speak. In the old protocol a
// server opens with all of its refs. In version 2 it opens with its capabilities, and lists the refs that it is asked for.

// protocol is the version that a request asks for. A server that does not know version 2 answers in the old one.
type protocol string

const (
	oldProtocol protocol = ""
	version2    protocol = "version=2"
)

// version2Error is a failure to list refs that the old protocol may not have.
type version2Error struct{ error }

func (e *version2Error) Unwrap() error { return e.error }

// greetingLines returns the lines with which a server has opened, if it speaks version 2.
func greetingLines(greeting []byte) (lines []string, isVersion2 bool) {
	for packets := bytes.NewReader(greeting); ; {
		p, err := readPacket(packets)
		switch line := p.line(); {
		case err != nil, p.isFlush() && isVersion2:
			return lines, isVersion2
		case isVersion2:
			lines = append(lines, line)
		case line == "version 2":
			isVersion2 = true
		case !p.isFlush() && !strings.HasPrefix(line, "# service="):
			return nil, false
		}
	}
}

// capabilitiesOf says in the old protocol's words what a server of version 2 can do.
func capabilitiesOf(greeting []string) (*capability.List, error) {
	offered := map[string][]string{}
	for _, line := range greeting {
		name, features, _ := strings.Cut(line, "=")
		offered[name] = strings.Fields(features)
	}
	_, lists := offered["ls-refs"]
	features, fetches := offered["fetch"]
	if !lists || !fetches {
		return nil, errors.New("the server's version 2 of the protocol lacks ls-refs or fetch")
	}
	implied := []capability.Capability{capability.Sideband64k, capability.OFSDelta, capability.ThinPack, capability.NoProgress}
	list := capability.NewList()
	for _, c := range append(implied, capability.Shallow, capability.Filter) {
		if slices.Contains(implied, c) || slices.Contains(features, c.String()) {
			if err := list.Set(c); err != nil {
				return nil, err
			}
		}
	}
	return list, nil
}

func encodeCommand(name string, arguments []string) ([]byte, error) {
	var message bytes.Buffer
	packets := pktline.NewEncoder(&message)
	err := packets.EncodeString("command=" + name + "\n")
	message.WriteString(delimiterPacket)
	for _, argument := range arguments {
		err = errors.Join(err, packets.EncodeString(argument+"\n"))
	}
	message.WriteString(flushPacket)
	return message.Bytes(), err
}

func encodeLsRefs(wanted refPrefixes) ([]byte, error) {
	arguments := []string{"peel", "symrefs"}
	for _, prefix := range wanted {
		arguments = append(arguments, "ref-prefix "+prefix)
	}
	return encodeCommand("ls-refs", arguments)
}

// decodeLsRefs adds the answer to ls-refs to refs.
func decodeLsRefs(from io.Reader, refs *packp.AdvRefs) error {
	for packets := bufio.NewReader(from); ; {
		p, err := readPacket(packets)
		if err != nil || p.isFlush() {
			return err
		}
		fields := strings.Split(p.line(), " ")
		if len(fields) < 2 || !plumbing.IsHash(fields[0]) {
			return fmt.Errorf("the list of refs has the malformed line %.100q", p.line())
		}
		if err := addRef(refs, fields[1], plumbing.NewHash(fields[0]), fields[2:]); err != nil {
			return err
		}
	}
}

func addRef(refs *packp.AdvRefs, name string, object plumbing.Hash, attributes []string) error {
	if name == headRef {
		refs.Head = &object
	} else {
		refs.References[name] = object
	}
	for _, attribute := range attributes {
		switch kind, value, _ := strings.Cut(attribute, ":"); {
		case kind == "peeled" && !plumbing.IsHash(value):
			return fmt.Errorf("the list of refs has the malformed id %.100q", value)
		case kind == "peeled":
			refs.Peeled[name] = plumbing.NewHash(value)
		case kind == "symref-target" && name == headRef:
			refs.References[value] = object
			if err := refs.Capabilities.Add(capability.SymRef, headRef+":"+value); err != nil {
				return err
			}
		}
	}
	return nil
}

// encodeFetch words a request of the old protocol in version 2.
func encodeFetch(req *packp.UploadPackRequest) ([]byte, error) {
	arguments := []string{"thin-pack", "ofs-delta", "no-progress"}
	add := func(word string, ids []plumbing.Hash) {
		for _, id := range ids {
			arguments = append(arguments, word+" "+id.String())
		}
	}
	add("shallow", req.Shallows)
	if !req.Depth.IsZero() {
		arguments = append(arguments, fmt.Sprint("deepen ", req.Depth))
	}
	if req.Filter != "" {
		arguments = append(arguments, "filter "+string(req.Filter))
	}
	add("want", req.Wants)
	add("have", req.Haves)
	return encodeCommand("fetch", append(arguments, "done"))
}

// skipToPack reads the sections that come before the pack in the answer to fetch.
func skipToPack(from io.Reader) error {
	for {
		p, err := readPacket(from)
		switch {
		case err != nil:
			return err
		case p.isFlush():
			return errors.New("the server sent no pack")
		case p.line() == "packfile":
			return nil
		}
	}
}
