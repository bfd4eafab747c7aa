// Package devinfo reads the output of ibv_devinfo, with or without -v, as it is
// pasted into tickets and mail.
package devinfo

import (
	"errors"
	"fmt"
	"html"
	"regexp"
	"slices"
	"strings"

	"github.com/gobtl/gobtl/verbs"
)

// A Port is what the text says of one port. Whatever it does not say is left
// zero, even the device's name, or the number if the text ends before the ports.
type Port struct {
	verbs.Port
	Host      string // the label that pdsh, clush or srun put before its lines
	HasVendor bool   // 0 is also a real id
	HasPart   bool
}

// ErrNoAdapter means that the text describes no adapter.
var ErrNoAdapter = errors.New(`no adapter is described; give the output of ibv_devinfo, which starts with "hca_id:"`)

const maxPorts = 16384

// Parse returns the ports in text, host by host in the order written. It passes
// over prompts, prose and the output of other commands, and refuses more than
// 16,384 ports.
func Parse(text string) ([]Port, error) {
	var readers []*reader
	byHost := make(map[string]*reader)
	for line := range strings.Lines(unfold(html.UnescapeString(text))) {
		host, line := cutLabel(strings.TrimLeft(line, quoting))
		if byHost[host] == nil {
			if !strings.Contains(line, ":") {
				continue
			}
			byHost[host] = newReader(host)
			readers = append(readers, byHost[host])
		}
		byHost[host].readLine(strings.TrimSpace(line))
	}
	var ports []Port
	for _, r := range readers {
		r.endAdapter()
		ports = append(ports, r.ports...)
	}
	switch {
	case len(ports) == 0:
		return nil, ErrNoAdapter
	case len(ports) > maxPorts:
		return nil, fmt.Errorf("%d ports are more than the limit of %d; split the text", len(ports), maxPorts)
	}
	return ports, nil
}

// quoting is what mail, Markdown and indentation put before a line.
const quoting = " \t>|#*`\"'"

var (
	label      = regexp.MustCompile(`^([\w.-]+):\s+(\w+:.*)`)
	fieldStart = regexp.MustCompile(`\s(\w+:\s)`)

	// An adapter's first line may follow a prompt or an opening tag.
	adapterStart = regexp.MustCompile(`(?i)\bhca_id\s*:`)
)

// cutLabel splits "node7: vendor_id: 0x02c9" after the host.
func cutLabel(line string) (host, rest string) {
	if strings.Count(line, ":") < 2 {
		return "", line
	}
	match := label.FindStringSubmatch(line)
	if match == nil || fields[strings.ToLower(match[1])] != nil {
		return "", line
	}
	return match[1], match[2]
}

// unfold restores the lines of output that a web form has run together.
func unfold(text string) string {
	var b strings.Builder
	for line := range strings.Lines(text) {
		if strings.Contains(line, "hca_id:") && strings.Contains(line, "vendor_id:") {
			line = fieldStart.ReplaceAllString(line, "\n$1")
		}
		b.WriteString(line)
	}
	return b.String()
}

// A reader follows the lines of one host.
type reader struct {
	ports []Port

	adapter  Port     // what the adapter's own lines have said
	port     *Port    // the port being described, or nil
	seen     []string // the fields of that port or, ahead of the ports, of the adapter
	lastPort int      // the number of the adapter's latest port, or 0
	wrapped  string   // a field whose value may be on the next line
}

func newReader(host string) *reader {
	r := &reader{adapter: Port{Host: host}}
	r.endAdapter()
	return r
}

func (r *reader) readLine(line string) {
	if line == "" {
		return
	}
	if at := adapterStart.FindStringIndex(line); at != nil {
		line = line[at[0]:]
	}
	name, value, isField := strings.Cut(line, ":")
	if !isField {
		name, value = r.wrapped, line
	}
	name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value)
	r.wrapped = ""
	f := fields[name]
	if f == nil {
		return
	}
	if value == "" {
		r.wrapped = name
		return
	}
	if match := f.shape.FindStringSubmatch(value); f.scope == inPort {
		r.readPortField(name, f, match)
	} else if match != nil {
		r.readOuterField(name, f, match)
	}
}

// readPortField takes each field once. A second is the start of other text,
// such as the output of ibstatus, which must not fill the port's gaps.
func (r *reader) readPortField(name string, f *field, match []string) {
	if r.port == nil || slices.Contains(r.seen, name) {
		r.endPort()
		return
	}
	r.seen = append(r.seen, name)
	if match != nil {
		f.store(r.port, match)
	}
}

// readOuterField starts an adapter or a port, or adds to the adapter. A field
// out of its order means that lines were cut, so it starts an unnamed adapter.
func (r *reader) readOuterField(name string, f *field, match []string) {
	if f.scope == opensPort {
		if r.endPort(); int(number(match[1])) <= r.lastPort {
			r.endAdapter()
		}
		r.port, r.seen = new(r.adapter), nil
		f.store(r.port, match)
		return
	}
	if f.scope == opensAdapter || r.port != nil || r.lastPort > 0 || slices.Contains(r.seen, name) {
		r.endAdapter()
	}
	r.seen = append(r.seen, name)
	f.store(&r.adapter, match)
}

func (r *reader) endPort() {
	// A lone "port: 22" is about something else.
	if p := r.port; p != nil && (len(r.seen) > 0 || p.HasVendor && p.Number == r.lastPort+1) {
		r.ports, r.lastPort = append(r.ports, *p), p.Number
	}
	r.port = nil
}

func (r *reader) endAdapter() {
	r.endPort()
	if r.lastPort == 0 && r.adapter.HasVendor && (r.adapter.Device != "" || r.adapter.HasPart) {
		r.ports = append(r.ports, r.adapter)
	}
	r.adapter = Port{NUMANode: -1, Host: r.adapter.Host}
	r.seen, r.lastPort = nil, 0
}
