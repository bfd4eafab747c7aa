package report

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

var adapter = Route{
	Host: "node1", PeerHost: "node2", Device: "mlx5_0", PeerDevice: "qib0", Entry: "site.ini [Lab]",
	MTU: 4096, MaxInlineData: 64, EagerLimit: 12288, EagerRDMA: true, DataRate: 600.0 / 11,
}

func write(t require.TestingT, format Format, columns Columns, r Report) string {
	var out strings.Builder
	w := NewWriter(&out, format, columns, r)
	for _, row := range r.Rows {
		require.NoError(t, w.Add(row))
	}
	require.NoError(t, w.Close())
	return out.String()
}

func TestTextHasOSUsColumns(t *testing.T) {
	latency := Report{Title: "Latency", Unit: Microseconds, Rows: []Row{{Size: 1, Value: 1.25}}}
	assert.Equal(t, `
# gobtl Latency Test
# Size       Avg Latency(us)
1                       1.25
`, write(t, Text, Columns{}, latency))

	latency.Rows[0] = Row{Size: 8, Value: 2, Min: 1, Max: 3, Iterations: 100, Validation: Fail, Percentiles: []Percentile{{99, 4}}}
	assert.Equal(t, `
# gobtl Latency Test
# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations        Validation  P99 Tail Lat(us)
8                       2.00              1.00              3.00         100              Fail              4.00
`, write(t, Text, Columns{Spread: true}, latency))
}

func TestTextDescribesTheRoute(t *testing.T) {
	r := Report{
		Title: "Multiple Bandwidth / Message Rate", Unit: MegabytesPerSecond, Ranks: 4, Window: 8, Method: "window of 8",
		Route: adapter, Rows: []Row{{Size: 1000, Value: 3409, MessageRate: 3409000, LinkPercent: 50}},
	}
	assert.Equal(t, `# gobtl Multiple Bandwidth / Message Rate Test
# [ pairs: 2 ] [ window size: 8 ]
# Hosts: node1 to node2
# Device: mlx5_0 to qib0, 54.55 Gb/s
# Entry: site.ini [Lab]
# Settings: mtu=4096 use_eager_rdma=1 max_inline_data=64 eager_limit=12288
# Method: window of 8
# Size                  MB/s        Messages/s      Link Rate(%)
1000                 3409.00        3409000.00              50.0
`, write(t, Text, Columns{Pairs: true, MessageRate: true}, r))

	r.Route.Model = true
	assert.Contains(t, write(t, Text, Columns{}, r), "(a model:")
}

func TestCSVIsSizeAndValue(t *testing.T) {
	r := Report{Title: "Bandwidth", Unit: MegabytesPerSecond, Route: adapter, Rows: []Row{{Size: 0}, {Size: 57, Value: 0.12349}}}
	assert.Equal(t, "size,Bandwidth (MB/s)\n0,0.000\n57,0.123\n", write(t, CSV, Columns{}, r))
}

func TestEveryFormatReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := Report{
			Title: rapid.SampledFrom([]string{"Latency", "Multiple Bandwidth / Message Rate"}).Draw(t, "title"),
			Unit:  rapid.SampledFrom([]Unit{Microseconds, MegabytesPerSecond}).Draw(t, "unit"),
		}
		full := want
		full.Route = adapter
		for _, n := range rapid.SliceOfN(rapid.IntRange(0, 1<<50), 1, 5).Draw(t, "numbers") {
			row := Row{Size: n, Value: float64(n) / 4}
			want.Rows = append(want.Rows, row)
			row.Validation, row.MessageRate, row.Percentiles = Pass, 1e18, []Percentile{{99.99, 1}}
			full.Rows = append(full.Rows, row)
		}
		many := want.Unit == MegabytesPerSecond && rapid.Bool().Draw(t, "many")
		for format, want := range map[Format]Report{Text: want, CSV: want, JSON: full} {
			text := write(t, format, Columns{Pairs: many, MessageRate: many}, full)
			got, err := Read(strings.NewReader(text + text))
			require.NoError(t, err)
			assert.Equal(t, []Report{want, want}, got)
		}
	})
}

// The layouts are those of OSU 4 to 7; the figures are made up.
func TestReadsOSUAmongOtherOutput(t *testing.T) {
	got, err := Read(strings.NewReader(`{"rank":0,"host":"node1"}
[node1:4711] Rank 0 bound to core 0
# OSU MPI-CUDA Latency Test v7.2
# Send Buffer on DEVICE (D) and Receive Buffer on DEVICE (D)
# Size          Latency (us)
# Datatype: MPI_CHAR.
0                       0.95
2 more processes have sent help message
1                       1.50              Pass` + "\r" + `

# OSU MPI Barrier Latency Test v7.4
# Avg Latency(us)
             3.00
# OSU MPI Multiple Bandwidth / Message Rate Test v4.4
# [ pairs: 1 ] [ window size: 64 ]
# Size                  MB/s        Messages/s
2                       8.00        4000000.00
`))
	require.NoError(t, err)
	assert.Equal(t, []Report{
		{Title: "Latency", Unit: Microseconds, Rows: []Row{{Size: 0, Value: 0.95}, {Size: 1, Value: 1.5}}},
		{Title: "Multiple Bandwidth / Message Rate", Unit: MegabytesPerSecond, Rows: []Row{{Size: 2, Value: 8}}},
	}, got)
}

func TestReadRefuses(t *testing.T) {
	const head = "size,Latency (us)\n"
	for input, want := range map[string]string{
		"":                                     "no results",
		"8 0.5\n":                              "no results",
		head:                                   "no results",
		head + "8,fast\n":                      "line 2",
		head + "8,NaN\n":                       "line 2",
		head + "8,1\n16":                       "line 3: size 16 has no figure",
		`{"rows":[]}`:                          "no format_version",
		`{"format_version":2,"rows":"packed"}`: "format_version 2",
		`{"format_version":1,"unit":"ms"}`:     `"ms"`,
		`{"format_version":1,`:                 "EOF",
		strings.Repeat(" ", largestInput+1):    "too much",
	} {
		_, err := Read(strings.NewReader(input))
		assert.ErrorContains(t, err, want)
	}
}
