package selftest

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/gobtl/gobtl/internal/devices"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

// A survey is what one rank finds on its host.
type survey struct {
	Host     string
	Identity string // equal for ranks that share memory, since names may repeat
	Adapters []finding
	Software []verbs.Port // shm and tcp, as far as the user wants them, best first
	Problem  string       // why no job could start here
}

// A finding is an adapter's port, with a verdict if it cannot be tested.
type finding struct {
	Port    verbs.Port
	Verdict Verdict
	Reason  string
}

func surveyHost(db *params.Database) (survey, error) {
	host, hostErr := os.Hostname()
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	network, networkErr := os.Readlink("/proc/self/ns/net")
	candidates, surveyErr := devices.Survey(db)
	if err := cmp.Or(hostErr, bootErr, networkErr); err != nil {
		return survey{}, fmt.Errorf("identify this host: %w", err)
	}
	s := survey{Host: host, Identity: string(boot) + network}
	for _, candidate := range candidates {
		if verbs.IsAdapter(candidate.Port.VendorID) {
			s.Adapters = append(s.Adapters, examine(db, candidate))
		}
	}
	selection, selectErr := devices.Select(db, devices.Placement{})
	if err := cmp.Or(surveyErr, selectErr); err != nil {
		s.Problem = err.Error()
	}
	for _, choice := range selection.Choices {
		if !verbs.IsAdapter(choice.Port.VendorID) {
			s.Software = append(s.Software, choice.Port)
		}
	}
	return s, nil
}

// examine tells a port that is out of order from one that the user does not want.
func examine(db *params.Database, c devices.Candidate) finding {
	if c.Unusable == "" {
		return finding{Port: c.Port}
	}
	repaired := c.Port
	repaired.State = verbs.PortActive
	if unwanted := devices.Judge(db, repaired).Unusable; unwanted != "" {
		return finding{c.Port, Skipped, unwanted}
	}
	return finding{c.Port, Down, c.Unusable}
}

func (s survey) hasAdapter() bool {
	return slices.ContainsFunc(s.Adapters, func(f finding) bool { return f.Verdict == "" })
}

// A host is a machine with the ranks that run on it.
type host struct {
	survey
	ranks []int
}

// A port is one of the job's, known by its index among them.
type port struct {
	finding
	host *host
}

// fabric is equal for ports that could reach each other.
func (p port) fabric() fabric {
	f := fabric{link: p.Port.LinkLayer, transport: p.Port.Transport}
	if !verbs.IsAdapter(p.Port.VendorID) {
		f.software = p.Port.VendorID
	}
	if verbs.IsModel(p.Port.Device) || p.Port.VendorID == verbs.VendorSHM {
		f.within = p.host
	}
	return f
}

type fabric struct {
	link      verbs.LinkLayer
	transport verbs.Transport
	software  uint32
	within    *host // nil if it spans hosts
}

// groupByHost takes the surveys in rank order.
func groupByHost(surveys []survey) (hosts []*host) {
	known, named := map[string]*host{}, map[string]bool{}
	for rank, s := range surveys {
		h := known[s.Identity]
		if h == nil {
			if named[s.Host] {
				s.Host = fmt.Sprintf("%s/rank%d", s.Host, rank)
			}
			h = &host{survey: s}
			known[s.Identity], named[s.Host], hosts = h, true, append(hosts, h)
		}
		h.ranks = append(h.ranks, rank)
	}
	return hosts
}

// listPorts returns the ports to report on. A host with no adapter gets shm or
// tcp, and the other hosts then get tcp too, as its partners.
func listPorts(hosts []*host) (ports []port) {
	needsTCP := len(hosts) > 1 && slices.ContainsFunc(hosts, func(h *host) bool { return !h.hasAdapter() })
	for _, h := range hosts {
		for _, f := range h.Adapters {
			ports = append(ports, port{f, h})
		}
		tcp := slices.IndexFunc(h.Software, func(p verbs.Port) bool { return p.VendorID == verbs.VendorTCP })
		switch {
		case h.Problem != "" && !slices.ContainsFunc(h.Adapters, func(f finding) bool { return f.Verdict == Down }):
			ports = append(ports, port{finding{verbs.Port{Device: "-"}, Down, h.Problem}, h})
		case needsTCP && tcp >= 0:
			ports = append(ports, port{finding{Port: h.Software[tcp]}, h})
		case !h.hasAdapter() && len(h.Software) > 0:
			ports = append(ports, port{finding{Port: h.Software[0]}, h})
		}
	}
	return ports
}
