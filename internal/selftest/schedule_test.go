package selftest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gobtl/gobtl/internal/devices"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

var software = []verbs.Port{{Device: "shm", VendorID: verbs.VendorSHM}, {Device: "tcp", VendorID: verbs.VendorTCP}}

func adapter(number int) verbs.Port {
	return verbs.Port{Device: fmt.Sprint("mlx5_", number), Number: 1, VendorID: 0x02c9, PartID: 4115, LinkLayer: verbs.InfiniBand}
}

func node(number, adapters int) survey {
	s := survey{Host: fmt.Sprint("node", number), Identity: fmt.Sprint(number), Software: software}
	for i := range adapters {
		s.Adapters = append(s.Adapters, finding{Port: adapter(i)})
	}
	return s
}

func rack(hosts, adapters int) []port {
	var surveys []survey
	for i := range hosts {
		surveys = append(surveys, node(i, adapters))
	}
	return listPorts(groupByHost(surveys))
}

// anyJob has hosts with none or several ports of two link layers, some down, and ranks in any order.
func anyJob(t *rapid.T) []port {
	var surveys []survey
	for i := range rapid.IntRange(1, 9).Draw(t, "hosts") {
		s := node(i, rapid.IntRange(0, 3).Draw(t, "adapters"))
		for j := range s.Adapters {
			s.Adapters[j].Port.LinkLayer = rapid.SampledFrom([]verbs.LinkLayer{verbs.InfiniBand, verbs.Ethernet}).Draw(t, "link")
			s.Adapters[j].Verdict = rapid.SampledFrom([]Verdict{"", "", "", Down, Skipped}).Draw(t, "verdict")
		}
		surveys = append(surveys, slices.Repeat([]survey{s}, rapid.IntRange(1, 3).Draw(t, "ranks"))...)
	}
	return listPorts(groupByHost(rapid.Permutation(surveys).Draw(t, "order")))
}

// simulate runs the schedule, checks each round, and returns the verdicts.
func simulate(t require.TestingT, ports []port, fails func(pair) bool) (verdicts []Verdict, results []result) {
	tried := map[pair]bool{}
	results, err := testAll(ports, func(round []pair) (results []result, _ error) {
		busy := map[*host]bool{}
		for _, p := range round {
			a, b := ports[p[0]], ports[p[1]]
			require.False(t, busy[a.host] || busy[b.host] || tried[p], "%v in %v", p, round)
			require.Equal(t, a.fabric(), b.fabric())
			require.Empty(t, a.Verdict+b.Verdict)
			ranks := ranksOf(ports, p)
			require.Contains(t, a.host.ranks, ranks[0])
			require.Contains(t, b.host.ranks, ranks[1])
			busy[a.host], busy[b.host], tried[p] = true, true, true
			r := result{p, Figures{Latency: 1, Bandwidth: 1000}}
			if fails(p) {
				r.Figures = Figures{Failure: "no answer"}
			}
			results = append(results, r)
		}
		return results, nil
	})
	require.NoError(t, err)
	for _, p := range blame(ports, results) {
		verdicts = append(verdicts, p.Verdict)
	}
	return verdicts, results
}

func touching(bad ...int) func(pair) bool {
	return func(p pair) bool { return slices.Contains(bad, p[0]) || slices.Contains(bad, p[1]) }
}

func TestEveryPortIsTestedAndOnlyBadOnesAreBlamed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ports := anyJob(t)
		bad := rapid.SliceOfN(rapid.IntRange(0, len(ports)-1), 0, 4).Draw(t, "bad")
		verdicts, results := simulate(t, ports, touching(bad...))
		for i, p := range ports {
			switch {
			case p.Verdict != "":
				require.Equal(t, p.Verdict, verdicts[i])
				continue
			case slices.Contains(bad, i):
				require.Contains(t, []Verdict{Bad, Suspect}, verdicts[i])
			case len(bad) == 0:
				require.Equal(t, OK, verdicts[i])
			default:
				require.NotEqual(t, Bad, verdicts[i])
			}
			require.True(t, slices.ContainsFunc(results, func(r result) bool { return touching(i)(r.pair) }))
		}
	})
}

func TestAMinorityOfBadPortsIsNamedExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		hosts := rapid.IntRange(3, 20).Draw(t, "hosts")
		ports := rack(hosts, rapid.IntRange(0, 4).Draw(t, "adapters"))
		bad := rapid.SliceOfN(rapid.IntRange(0, len(ports)-1), 0, (hosts-1)/2).Draw(t, "bad")
		want := slices.Repeat([]Verdict{OK}, len(ports))
		for _, i := range bad {
			want[i] = Bad
		}
		verdicts, _ := simulate(t, ports, touching(bad...))
		require.Equal(t, want, verdicts)
	})
}

func TestBlame(t *testing.T) {
	only := func(pairs ...pair) func(pair) bool { return func(p pair) bool { return slices.Contains(pairs, p) } }
	for _, c := range []struct {
		name  string
		ports []port
		fails func(pair) bool
		want  []Verdict
	}{
		{"a cable between two hosts", rack(2, 1), only(pair{0, 1}), []Verdict{Suspect, Suspect}},
		{"one of a host's two adapters", rack(1, 2), touching(1), []Verdict{Suspect, Bad}},
		{"two hosts with two ports", rack(2, 2), touching(0), []Verdict{Bad, OK, OK, OK}},
		{"a path", rack(4, 1), only(pair{1, 2}), []Verdict{OK, Suspect, Suspect, OK}},
		{"a cable whose adapter reaches itself", rack(3, 1), only(pair{0, 1}, pair{0, 2}), []Verdict{Bad, OK, OK}},
		{"a port that passes at times", rack(5, 1), only(pair{0, 1}, pair{0, 4}, pair{0, 2}), []Verdict{Bad, OK, OK, OK, OK}},
		{"separate rails", rack(3, 2), func(p pair) bool { return p[0]%2 != p[1]%2 }, slices.Repeat([]Verdict{OK}, 6)},
	} {
		verdicts, _ := simulate(t, c.ports, c.fails)
		assert.Equal(t, c.want, verdicts, c.name)
	}
}

func TestRoundsDoNotGrowWithTheRack(t *testing.T) {
	ports := rack(201, 2)
	assert.LessOrEqual(t, len(inRounds(ports, firstPairs(ports))), 7)
}

func TestHostsWithNoAdapter(t *testing.T) {
	names := func(surveys ...survey) (all []string) {
		for _, p := range listPorts(groupByHost(surveys)) {
			all = append(all, p.end().String())
		}
		return all
	}
	assert.Equal(t, []string{"node0 shm"}, names(node(0, 0), node(0, 0)))
	assert.Equal(t, []string{"node0 mlx5_0", "node0 tcp", "node1 tcp"}, names(node(0, 1), node(1, 0)))
	namesake := node(1, 0)
	namesake.Host = "node0"
	assert.Equal(t, []string{"node0 tcp", "node0/rank1 tcp"}, names(node(0, 0), namesake))
}

func TestADownPortFailsUnlessExcluded(t *testing.T) {
	db, err := params.Load(params.Override{Key: "devices", Value: "^mlx5_1*"})
	require.NoError(t, err)
	for number, want := range []Verdict{Down, Skipped} {
		p := adapter(number)
		p.State = verbs.PortDown
		found := examine(db, devices.Judge(db, p))
		assert.Equal(t, want, found.Verdict)
		assert.Equal(t, want == Skipped, newReport(nil, []port{{found, &host{}}}, nil).Passed)
	}
}

func TestReport(t *testing.T) {
	ports := rack(3, 1)
	for i := range ports {
		ports[i].Port.Width, ports[i].Port.Speed = 2, 32 // 4X EDR
	}
	_, results := simulate(t, ports, touching(2))
	assert.Equal(t, `HOST   PORT    LATENCY (us)  BANDWIDTH (MB/s)  LINK (Gb/s)  OF LINK  PAIRS PASSED  VERDICT
node0  mlx5_0  1.00          1000.0            100          8%       1 of 2        ok
node1  mlx5_0  1.00          1000.0            100          8%       1 of 2        ok
node2  mlx5_0  -             -                 100          -        0 of 3        bad

node2 mlx5_0 is bad: fails with node1 mlx5_0 and 2 more: no answer
`, newReport(nil, blame(ports, results), results).String())
}
