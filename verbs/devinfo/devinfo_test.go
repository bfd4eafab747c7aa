package devinfo

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
)

const sample = `hca_id:	mlx4_0
	transport:			InfiniBand (0)
	node_guid:			0002:c903:0000:0010
	vendor_id:			0x02c9
	vendor_part_id:			4099
	phys_port_cnt:			2
		port:	1
			state:			PORT_ACTIVE (4)
			max_mtu:		4096 (5)
			active_mtu:		2048 (4)
			link_layer:		InfiniBand
			active_width:		4X (2)
			active_speed:		10.0 Gbps (4)
			phys_state:		LINK_UP (5)

		port:	2
			state:			PORT_DOWN (1)
			max_mtu:		4096 (5)
			active_mtu:		1024 (3)
			link_layer:		Ethernet

hca_id:	siw0
	transport:			iWARP (1)
	vendor_id:			0x626d74
	vendor_part_id:			0
		port:	1
			state:			PORT_INIT (2)
			active_mtu:		1024 (3)
`

// summary has a line for each port: name, number, ids, state, link layer, MTU and rate.
func summary(t *testing.T, text string) []string {
	t.Helper()
	ports, err := Parse(text)
	require.NoError(t, err)
	var lines []string
	for _, p := range ports {
		lines = append(lines, fmt.Sprintf("%s %d %#x %d %s %s %d %g", p.Device, p.Number, p.VendorID, p.PartID, p.State, p.LinkLayer, p.ActiveMTU, p.DataRate()))
	}
	return lines
}

func TestSample(t *testing.T) {
	ports, err := Parse(sample)
	require.NoError(t, err)
	require.Len(t, ports, 3)
	assert.Equal(t, Port{
		HasVendor: true, HasPart: true,
		Device: "mlx4_0", Number: 1, VendorID: 0x02c9, PartID: 4099, State: verbs.PortActive, LinkLayer: verbs.InfiniBand,
		Transport: verbs.TransportIB, ActiveMTU: 2048, MaxMTU: 4096, Width: 2, Speed: 4, NUMANode: -1,
	}, ports[0])
	assert.Equal(t, Port{
		HasVendor: true, HasPart: true,
		Device: "siw0", Number: 1, VendorID: 0x626d74, State: verbs.PortInit, Transport: verbs.TransportIWARP, ActiveMTU: 1024, NUMANode: -1,
	}, ports[2])
}

func pasted() map[string]string {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sample) }
	return map[string]string{
		"spaces":        replace("\t", "    "),
		"no indent":     replace(":\t", ": ", "\t", ""),
		"CRLF":          replace("\n", "\r\n"),
		"double spaced": replace("\n", "\n\n"),
		"mail":          "On Monday you wrote:\n> > " + replace("\n", "\n> > "),
		"mail archive":  replace("\n", "\n&gt; "),
		"wrapped":       replace(":\t", ":\n> "),
		"one line":      replace("\n", " "),
		"markup":        "{code}" + strings.TrimSpace(sample) + "{code}",
		"labelled":      "n1: " + replace("\n", "\nn1: "),
		"remarks":       replace("PORT_DOWN (1)", "PORT_DOWN (1)  <-- why?", "4099", "4099 (ConnectX-3)"),
		"prose": "Subject: port: 2 is down\nstate: open\nhca_id: mlx4_0 is the one.\n[root@n1 ~]# ibv_devinfo -v\n" + sample +
			"[root@n1 ~]#\nI expected active_speed: 25.0 Gbps (32)\nWanted: link_layer: Ethernet\nport: 22\n",
		"ibstatus": sample + "$ ibstatus\nInfiniband device 'mlx4_0' port 1 status:\n\tstate:\t\t 4: ACTIVE\n\tlink_layer:\t InfiniBand\n",
	}
}

func TestTextAsPeoplePasteIt(t *testing.T) {
	want, err := Parse(sample)
	require.NoError(t, err)
	for name, text := range pasted() {
		got, err := Parse(text)
		require.NoError(t, err, name)
		for i := range got {
			got[i].Host = ""
		}
		assert.Equal(t, want, got, name)
	}
}

func TestInterleavedHosts(t *testing.T) {
	var text strings.Builder
	for line := range strings.Lines(sample) {
		text.WriteString("n1: " + line + "n2: " + strings.Replace(line, "4099", "4103", 1))
	}
	ports, err := Parse(text.String())
	require.NoError(t, err)
	require.Len(t, ports, 6)
	assert.Equal(t, []any{"n1", uint32(4099), "n2", uint32(4103)}, []any{ports[1].Host, ports[1].PartID, ports[4].Host, ports[4].PartID})
}

func TestCutTextIsNotGuessed(t *testing.T) {
	head, _, _ := strings.Cut(sample, "phys_port_cnt")
	assert.Equal(t, []string{"mlx4_0 0 0x2c9 4099   0 0"}, summary(t, head))

	nameless := strings.Replace(sample, "hca_id:\tsiw0", "[...]", 1)
	assert.Equal(t, " 1 0x626d74 0 init  1024 0", summary(t, nameless)[2])

	ports, err := Parse(sample + "[...]\nport: 1\nstate: PORT_ACTIVE (4)\nactive_speed: 10.0 Gbps\n")
	require.NoError(t, err)
	assert.Equal(t, Port{Number: 1, State: verbs.PortActive, NUMANode: -1}, ports[3])

	for _, text := range []string{"", "No IB devices found\n", "port: 22\n"} {
		_, err := Parse(text)
		assert.ErrorIs(t, err, ErrNoAdapter)
	}
}

func TestTooManyPorts(t *testing.T) {
	_, err := Parse(strings.Repeat("port: 1\nstate: down\n", maxPorts+1))
	assert.ErrorContains(t, err, "more than the limit")
}

func TestPublishedOutputs(t *testing.T) {
	const dir = "../../../shared/reference/devinfo"
	paths, _ := filepath.Glob(dir + "/*.txt")
	if len(paths) == 0 {
		t.Skipf("the published outputs are not in %s", dir)
	}
	each := func(format string, numbers ...int) (lines []string) {
		for _, n := range numbers {
			lines = append(lines, fmt.Sprintf(format, n))
		}
		return lines
	}
	want := map[string][]string{
		"mthca-infinihost":  {"mthca0 1 0x66a 23108 active  2048 0", "mthca0 2 0x66a 23108 down  512 0"},
		"mlx4-fdr10-v":      each("mlx4_0 %d 0x2c9 4099 active InfiniBand 4096 40", 1, 2),
		"mlx4-ib-eth":       {"mlx4_0 1 0x2c9 4099 active InfiniBand 4096 0", "mlx4_0 2 0x2c9 4099 down Ethernet 1024 0"},
		"mlx5-mlx4-vfs":     {"mlx5_0 1 0x2c9 4120 active InfiniBand 4096 0", "rdmaP36305p0s2 1 0x2c9 4100 active Ethernet 1024 0"},
		"mlx5-cx6-hdr-v":    {"mlx5_0 1 0x2c9 4123 active InfiniBand 4096 200", "mlx5_1 1 0x2c9 4123 down InfiniBand 4096 0"},
		"mlx5-cx6dx-roce-v": {"mlx5_bond_0 1 0x2c9 4125 active Ethernet 4096 100"},
		"mlx5-cx7-x8":       each("mlx5_%d 1 0x2c9 4129 active InfiniBand 4096 0", 0, 3, 4, 5, 6, 9, 10, 11),
		"qib":               {"qib0 1 0x1175 29474 active InfiniBand 2048 0"},
		"hfi1":              {"hfi1_0 1 0x1175 9456 active InfiniBand 4096 0"},
		"efa-x16": each("rdmap%ds0 1 0x1d0f 61346 active Unspecified 4096 0",
			85, 86, 87, 88, 110, 111, 112, 113, 135, 136, 137, 138, 160, 161, 162, 163),
		"irdma-e810-v":  {"irdma1 1 0x8086 5522 active Ethernet 1024 100"},
		"cxgb4-and-cx5": append(each("mlx5_%d 1 0x2c9 4119 down Ethernet 1024 0", 0), each("cxgb4_0 %d 0x1425 25608 down Ethernet 1024 0", 1, 2)...),
		"bnxt_re":       each("bnxt_re%d 1 0x14e4 5847 active Ethernet 1024 0", 1, 0),
		"qedr":          {"rocep4s0f0 1 0x1077 5718 active Ethernet 4096 0"},
		"rxe-v":         each("rxe_%d 1 0xffffff 0 active Ethernet 1024 10", 0, 1),
		"siw":           {"siw0 1 0x626d74 1 active Ethernet 1024 0"},
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want[strings.TrimSuffix(filepath.Base(path), ".txt")], summary(t, string(text)), path)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range pasted() {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ports, err := Parse(text)
		require.Equal(t, err == nil, len(ports) > 0)
		for _, p := range ports {
			assert.Contains(t, []int{0, 256, 512, 1024, 2048, 4096}, p.ActiveMTU)
			assert.True(t, p.HasVendor || p.VendorID == 0, "%+v", p)
			assert.True(t, p.Number > 0 || p.State == "", "%+v", p)
		}
	})
}
