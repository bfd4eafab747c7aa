package devices

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gobtl/gobtl/internal/reach"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

const (
	variable = "GOBTL_DEVICES"
	forms    = "shm, verbs, mlx5_0, mlx5_0:2, mlx5_*, tcp, tcp:eth1, tcp:10.1.0.0/16 or model:NAME, with ^ before it to exclude it"
)

// A term is one name in GOBTL_DEVICES.
type term struct {
	text    string
	family  family
	device  string // a pattern
	port    int    // 0 for all of the device's
	network string // of tcp
	exact   bool   // the user asked for just this device
}

func parseTerm(text string) (term, error) {
	t := term{text: text, family: adapters, device: text}
	name, detail, hasDetail := strings.Cut(text, ":")
	switch {
	case name == "" || strings.HasPrefix(name, "^") || hasDetail && detail == "":
		return t, errors.New("a name is missing")
	case text == "shm":
		t.family = sharedMemory
	case text == "verbs":
		t.device = "*"
	case name == "shm", name == "verbs":
		return t, fmt.Errorf("nothing can follow %s", name)
	case name == "tcp":
		t.family, t.device, t.network = sockets, name, detail
	case verbs.IsModel(text):
		t.family = models
	case hasDetail:
		port, err := strconv.ParseUint(detail, 10, 8)
		if err != nil || port == 0 {
			return t, errors.New("a port is a number from 1 to 255")
		}
		t.device, t.port = name, int(port)
	}
	t.exact = !strings.ContainsAny(t.device, "*?[")
	_, err := path.Match(t.device, "")
	return t, err
}

func (t term) matches(port verbs.Port) bool {
	named, _ := path.Match(t.device, port.Device) // parseTerm has checked the pattern
	return named && t.family == familyOf(port) && (t.port == 0 || port.Number == 0 || t.port == port.Number)
}

// A list is GOBTL_DEVICES, parsed.
type list struct {
	text             string // as shown in errors
	wanted, excluded []term
	networks         []string
}

func parseList(db *params.Database) (list, error) {
	job := db.Job()
	l := list{text: variable + "=" + strings.Join(job.Devices, ",")}
	if origin := job.Origin("devices"); origin != variable {
		l.text += " (from " + origin + ")"
	}
	names, usual := job.Devices, defaultNames()
	if !slices.ContainsFunc(names, func(name string) bool { return !strings.HasPrefix(name, "^") }) {
		names = slices.Concat(usual, names)
	}
	var wantedNames []string
	for _, name := range names {
		text, exclude := strings.CutPrefix(name, "^")
		t, err := parseTerm(text)
		switch {
		case err != nil:
			return l, fmt.Errorf("%s: %q: %w; write %s", l.text, name, err, forms)
		case exclude && t.network != "":
			l.networks = append(l.networks, "^"+t.network)
		case exclude:
			l.excluded = append(l.excluded, t)
		default:
			l.wanted, wantedNames = append(l.wanted, t), append(wantedNames, name)
			if t.network != "" {
				l.networks = append(l.networks, t.network)
			}
		}
	}
	if slices.Equal(wantedNames, usual) { // the default takes whatever works
		for i := range l.wanted {
			l.wanted[i].exact = false
		}
	}
	return l, nil
}

func defaultNames() []string {
	keys := params.Keys()
	return strings.Split(keys[slices.IndexFunc(keys, func(key params.Key) bool { return key.Name == "devices" })].Default, ",")
}

func anyMatches(terms []term, port verbs.Port) bool {
	return slices.ContainsFunc(terms, func(t term) bool { return t.matches(port) })
}

func (l list) namesModels() bool {
	return slices.ContainsFunc(l.wanted, func(t term) bool { return t.family == models })
}

// parseCheckedList also checks the networks against this host's interfaces.
func parseCheckedList(db *params.Database) (list, error) {
	l, err := parseList(db)
	if err != nil {
		return l, err
	}
	if err := reach.CheckNetworks(l.networks); err != nil {
		return l, fmt.Errorf("%s: %w", l.text, err)
	}
	return l, nil
}

// Networks returns the interfaces and prefixes that GOBTL_DEVICES gives after
// "tcp:", with "^" before those that it excludes. It fails if GOBTL_DEVICES is malformed.
func Networks(db *params.Database) ([]string, error) {
	l, err := parseCheckedList(db)
	if err != nil {
		return nil, err
	}
	return l.networks, nil
}
