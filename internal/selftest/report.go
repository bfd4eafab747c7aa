package selftest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/report"
	"github.com/gobtl/gobtl/verbs"
)

// A Report is the outcome of a test.
type Report struct {
	Passed bool         `json:"passed"`
	Ports  []PortReport `json:"ports"`
	Pairs  []PairReport `json:"pairs"`
	Notes  []string     `json:"notes,omitempty"`
}

// An End names a port of a host.
type End struct {
	Host string `json:"host"`
	Port string `json:"port"`
}

func (e End) String() string { return e.Host + " " + e.Port }

// A PortReport holds a port's best figures, since a bad partner can only worsen them.
type PortReport struct {
	End
	Model       bool    `json:"model"`
	DataRate    float64 `json:"data_rate_gbps,omitempty"`
	Latency     float64 `json:"latency_us,omitempty"`
	Bandwidth   float64 `json:"bandwidth_mb_s,omitempty"`
	LinkPercent float64 `json:"link_percent,omitempty"`
	Pairs       int     `json:"pairs"`
	PairsPassed int     `json:"pairs_passed"`
	Verdict     Verdict `json:"verdict"`
	Reason      string  `json:"reason,omitempty"`
}

// A PairReport is one trial.
type PairReport struct {
	Ends [2]End `json:"ends"`
	Figures
}

func (p port) end() End { return End{p.host.Host, p.Port.String()} }

func newReport(hosts []*host, ports []port, results []result) *Report {
	r := &Report{Pairs: []PairReport{}}
	for _, p := range ports {
		r.Ports = append(r.Ports, PortReport{
			End: p.end(), Model: verbs.IsModel(p.Port.Device), DataRate: p.Port.DataRate(), Verdict: p.Verdict, Reason: p.Reason,
		})
	}
	crossed := map[int]bool{}
	for _, result := range results {
		r.Pairs = append(r.Pairs, PairReport{[2]End{ports[result.pair[0]].end(), ports[result.pair[1]].end()}, result.Figures})
		for _, i := range slices.Compact(result.pair[:]) {
			r.Ports[i].add(result.Figures)
			crossed[i] = crossed[i] || !result.isLoopback()
		}
	}
	for i, p := range r.Ports {
		if p.Model {
			r.note("%s is a model of an adapter, not an adapter: its figures say nothing of hardware.", p.Port)
		} else if verbs.IsAdapter(ports[i].Port.VendorID) && p.Pairs > 0 && !crossed[i] {
			r.note("%s had no partner but itself, so its cable is untested.", p.End)
		}
	}
	for _, h := range hosts {
		if !h.hasAdapter() {
			r.note("No adapter was tested on %s.", h.Host)
		}
	}
	r.Passed = len(r.Failed()) == 0
	return r
}

func (r *Report) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(r.Notes, text) {
		r.Notes = append(r.Notes, text)
	}
}

func (p *PortReport) add(f Figures) {
	if p.Pairs++; f.Failure == "" {
		p.PairsPassed++
	}
	if f.Latency > 0 {
		p.Latency, p.Bandwidth = min(cmp.Or(p.Latency, f.Latency), f.Latency), max(p.Bandwidth, f.Bandwidth)
	}
	if !p.Model {
		p.LinkPercent = bench.Bandwidth.LinkPercent(p.Bandwidth, report.Route{DataRate: p.DataRate})
	}
}

// Failed returns the ports that fail the test.
func (r *Report) Failed() []PortReport {
	return slices.DeleteFunc(slices.Clone(r.Ports), func(p PortReport) bool { return p.Verdict == OK || p.Verdict == Skipped })
}

// String is a table of the ports, and then the reasons and notes.
func (r *Report) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "HOST\tPORT\tLATENCY (us)\tBANDWIDTH (MB/s)\tLINK (Gb/s)\tOF LINK\tPAIRS PASSED\tVERDICT")
	var remarks []string
	for _, p := range r.Ports {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%d of %d\t%s\n", p.Host, p.Port, figure("%.2f", p.Latency), figure("%.1f", p.Bandwidth),
			figure("%.4g", p.DataRate), figure("%.0f%%", p.LinkPercent), p.PairsPassed, p.Pairs, p.Verdict)
		if p.Reason != "" {
			remarks = append(remarks, fmt.Sprintf("%s is %s: %s", p.End, p.Verdict, p.Reason))
		}
	}
	_ = table.Flush() // into memory
	if remarks = append(remarks, r.Notes...); len(remarks) > 0 {
		fmt.Fprintf(&text, "\n%s\n", strings.Join(remarks, "\n"))
	}
	return text.String()
}

func figure(format string, value float64) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf(format, value)
}
