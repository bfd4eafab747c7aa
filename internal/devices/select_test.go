package devices

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

const (
	qdr verbs.SpeedCode = 4
	edr verbs.SpeedCode = 32

	ignoredPart = 7777
)

func adapter(name string, number int, speed verbs.SpeedCode, node int) verbs.Port {
	return verbs.Port{
		Device: name, Number: number, VendorID: 0x02c9, PartID: 4115, State: verbs.PortActive,
		LinkLayer: verbs.InfiniBand, Transport: verbs.TransportIB, ActiveMTU: 4096, Width: 2, Speed: speed, NUMANode: node,
	}
}

func with(port verbs.Port, change func(*verbs.Port)) verbs.Port {
	change(&port)
	return port
}

var (
	down    = with(adapter("mlx5_0", 1, edr, 0), func(p *verbs.Port) { p.State = verbs.PortDown })
	efa     = with(adapter("efa_0", 1, edr, 0), func(p *verbs.Port) { p.Transport = verbs.TransportOther })
	ignored = with(adapter("qib0", 1, edr, 0), func(p *verbs.Port) { p.PartID = ignoredPart })
	mixed   = []verbs.Port{efa, adapter("mlx4_0", 1, qdr, 0), down, adapter("mlx5_0", 2, edr, 0), ignored}
)

// madeUp returns a host with these adapters, and with CPU 0 on node 0, CPU 1 on node 2 and none on node 10.
func madeUp(adapterPorts ...verbs.Port) host {
	fixed := func(ports ...verbs.Port) func() ([]verbs.Port, error) {
		return func() ([]verbs.Port, error) { return ports, nil }
	}
	sys := fstest.MapFS{
		nodesDir + "/node0/cpu0":      {},
		nodesDir + "/node0/cpulist":   {},
		nodesDir + "/node0/distance":  {Data: []byte("10 32 20\n")},
		nodesDir + "/node2/cpu1":      {},
		nodesDir + "/node2/distance":  {Data: []byte("32 10 40\n")},
		nodesDir + "/node10/distance": {Data: []byte("20 40 10\n")},
	}
	for _, port := range adapterPorts {
		sys["class/infiniband/"+port.Device] = &fstest.MapFile{Mode: fs.ModeDir}
	}
	h := host{sys: sys, whyHidden: func() error { return errors.New("libibverbs is missing") }}
	h.ports[sharedMemory] = fixed(verbs.Port{Device: "shm", Number: 1, VendorID: verbs.VendorSHM})
	h.ports[adapters] = fixed(adapterPorts...)
	h.ports[sockets] = fixed(verbs.Port{Device: "tcp", Number: 1, VendorID: verbs.VendorTCP})
	h.ports[models] = fixed(adapter("model:qlogic", 1, qdr, -1), adapter("model:mlx5", 1, edr, -1))
	h.cpus.Set(0)
	return h
}

// load reads a site file that ignores one part, with GOBTL_DEVICES set to devices.
func load(t *testing.T, devices string, overrides ...params.Override) *params.Database {
	site := filepath.Join(t.TempDir(), "site.ini")
	require.NoError(t, os.WriteFile(site, []byte("[Old]\nvendor_id = 0x02c9\nvendor_part_id = 7777\nignore_device = 1\n"), 0o600))
	t.Setenv(params.FilesVariable, site)
	t.Setenv(variable, devices)
	db, err := params.Load(overrides...)
	require.NoError(t, err)
	return db
}

// names lists the chosen ports, with "!" after those that are required.
func names(s Selection) (chosen []string) {
	for _, c := range s.Choices {
		name := c.Port.String()
		if c.Required {
			name += "!"
		}
		chosen = append(chosen, name)
	}
	return chosen
}

func portNames(candidates []Candidate) (names []string) {
	for _, c := range candidates {
		names = append(names, c.Port.String())
	}
	return names
}

func TestSelect(t *testing.T) {
	unusable := []string{"efa_0", "mlx5_0", "qib0"}
	for _, c := range []struct {
		devices         string
		oneHost         bool
		chosen, skipped []string
	}{
		{"", false, []string{"shm", "mlx5_0:2", "mlx4_0", "tcp"}, unusable},
		{"", true, []string{"shm", "tcp"}, nil},
		{"^shm", true, []string{"mlx5_0:2", "mlx4_0", "tcp"}, unusable},
		{"^verbs", false, []string{"shm", "tcp"}, nil},
		{"^mlx5_0,^tcp,^absent*", false, []string{"shm", "mlx4_0"}, []string{"efa_0", "qib0"}},
		{"^mlx5_0:2", false, []string{"shm", "mlx4_0", "tcp"}, unusable},
		{"verbs,shm", true, []string{"mlx5_0:2", "mlx4_0", "shm!"}, unusable},
		{"shm,mlx4_0", true, []string{"shm!", "mlx4_0!"}, nil},
		{"mlx4_0,verbs", false, []string{"mlx4_0!", "mlx5_0:2"}, unusable},
		{"verbs,mlx4_0", false, []string{"mlx5_0:2", "mlx4_0!"}, unusable},
		{"mlx5_0", false, []string{"mlx5_0:2!"}, []string{"mlx5_0"}},
		{"mlx*:2,hfi1_*,tcp", false, []string{"mlx5_0:2", "tcp!"}, nil},
		{"model:qlogic", true, []string{"model:qlogic!"}, nil},
	} {
		t.Run(c.devices, func(t *testing.T) {
			s, err := madeUp(mixed...).choose(load(t, c.devices), Placement{OneHost: c.oneHost})
			require.NoError(t, err)
			assert.Equal(t, c.chosen, names(s))
			assert.Equal(t, c.skipped, portNames(s.Skipped))
		})
	}
}

func TestSelectRefuses(t *testing.T) {
	for devices, says := range map[string][]string{
		"mlx5_9":          {`no device "mlx5_9"`, "shm, efa_0 (it has no reliable-connected", "mlx4_0, mlx5_0 (the port is down, not active), mlx5_0:2"},
		"shm,mlx5_0:3":    {`no device "mlx5_0:3"`},
		"shm,mlx5_0:1":    {"mlx5_0:1 cannot be used", "the port is down"},
		"qib0,tcp":        {"qib0 cannot be used", "ignore_device is set by", "site.ini"},
		"tcp,shm,^tcp":    {"tcp cannot be used", "excluded by"},
		"^tpc":            {"no tpc to exclude", "^tpc*"},
		"hfi1_*":          {"no device can be used"},
		"model:nope":      {`no device "model:nope"`, "model:qlogic model:mlx5"},
		"mlx5_0:0":        {"from 1 to 255"},
		"mlx5_0:x":        {"from 1 to 255"},
		"mlx5_[":          {"syntax error"},
		"shm:1":           {"nothing can follow shm"},
		"tcp:":            {"a name is missing"},
		"^":               {"a name is missing"},
		"tcp:10.1.0.0/99": {"10.1.0.0/99"},
		"tcp:nosuch0":     {"no interface that is up"},
	} {
		t.Run(devices, func(t *testing.T) {
			_, err := madeUp(mixed...).choose(load(t, devices), Placement{OneHost: true})
			for _, part := range append(says, variable+"="+devices) {
				assert.ErrorContains(t, err, part)
			}
		})
	}
}

func TestOneHostLeavesAdaptersAlone(t *testing.T) {
	h := madeUp(mixed...)
	h.ports[adapters] = func() ([]verbs.Port, error) { return nil, errors.New("the adapters were listed") }
	for _, devices := range []string{"", "^mlx4_0", "shm,mlx5_*", "tcp"} {
		_, err := h.choose(load(t, devices), Placement{OneHost: true})
		assert.NoError(t, err, devices)
	}
}

func TestHiddenAdapter(t *testing.T) {
	h := madeUp(down)
	h.ports[adapters] = madeUp().ports[adapters]

	s, err := h.choose(load(t, ""), Placement{})
	require.NoError(t, err)
	assert.Equal(t, []string{"shm", "tcp"}, names(s))
	require.Equal(t, []string{"mlx5_0"}, portNames(s.Skipped))
	assert.Equal(t, "libibverbs is missing", s.Skipped[0].Unusable)

	_, err = h.choose(load(t, "mlx5_0:2"), Placement{})
	assert.ErrorContains(t, err, "mlx5_0 (libibverbs is missing)")
}

func TestRanking(t *testing.T) {
	ports := []verbs.Port{
		adapter("slow", 1, qdr, 0), adapter("unknown", 1, edr, -1), adapter("far", 1, edr, 2),
		adapter("middle", 1, edr, 10), adapter("near", 1, edr, 0), adapter("near", 2, edr, 0),
	}
	for _, c := range []struct {
		cpus       []int
		localIndex int
		want       []string
	}{
		{[]int{0}, 0, []string{"near", "near:2", "middle", "far", "unknown", "slow"}},
		{[]int{0}, 3, []string{"near:2", "near", "middle", "far", "unknown", "slow"}},
		{[]int{1}, 0, []string{"far", "near", "near:2", "middle", "unknown", "slow"}},
		{[]int{0, 1}, 2, []string{"near:2", "far", "near", "middle", "unknown", "slow"}},
	} {
		h := madeUp(ports...)
		h.cpus.Zero()
		for _, cpu := range c.cpus {
			h.cpus.Set(cpu)
		}
		s, err := h.choose(load(t, "verbs"), Placement{LocalIndex: c.localIndex})
		require.NoError(t, err)
		assert.Equal(t, c.want, names(s), "%+v", c)
	}
}

func TestKindsOfChoice(t *testing.T) {
	s, err := madeUp(mixed...).choose(load(t, "shm,model:mlx5,mlx4_0,tcp"), Placement{})
	require.NoError(t, err)
	var kinds [][3]bool
	for _, c := range s.Choices {
		kinds = append(kinds, [3]bool{c.HostOnly, c.Model, c.Fallback})
	}
	assert.Equal(t, [][3]bool{{true, false, false}, {true, true, false}, {}, {false, false, true}}, kinds)
}

func TestNetworks(t *testing.T) {
	for devices, want := range map[string][]string{
		"":                                    nil,
		"^tcp:docker0":                        {"^docker0"},
		"tcp:lo,^tcp:fd00::/8,tcp:10.0.0.0/8": {"lo", "^fd00::/8", "10.0.0.0/8"},
	} {
		db := load(t, devices)
		networks, err := Networks(db)
		require.NoError(t, err)
		assert.Equal(t, want, networks)

		s, err := madeUp().choose(db, Placement{})
		require.NoError(t, err)
		assert.Equal(t, want, s.Networks)
		assert.True(t, s.Choices[len(s.Choices)-1].Fallback, "naming a network leaves tcp in use")
	}
	_, err := Networks(load(t, "mlx5_0:x"))
	assert.ErrorContains(t, err, "mlx5_0:x")
}

func TestJudge(t *testing.T) {
	db := load(t, "mlx5_*")
	assert.Empty(t, Judge(db, verbs.Port{Device: "mlx5_1"}).Unusable, "an unknown state is not taken for down")
	assert.Contains(t, Judge(db, with(down, func(p *verbs.Port) { p.State = verbs.PortInit })).Unusable, "subnet manager")
	assert.Equal(t, "not in GOBTL_DEVICES=mlx5_*", Judge(db, adapter("mlx4_0", 1, qdr, 0)).Unusable)
	assert.Equal(t, 512, Judge(db, with(down, func(p *verbs.Port) { p.ActiveMTU = 512 })).Settings.MTU)
	assert.Contains(t, Judge(load(t, "shm:1"), down).Unusable, "nothing can follow")
}

func TestSurveyShowsModelsOnlyWhenNamed(t *testing.T) {
	for devices, want := range map[string][]string{
		"":           {"shm", "mlx5_0", "tcp"},
		"model:mlx5": {"shm", "mlx5_0", "tcp", "model:mlx5"},
	} {
		db := load(t, devices)
		l, err := parseList(db)
		require.NoError(t, err)
		found, err := madeUp(down).survey(db, l)
		require.NoError(t, err)
		assert.Equal(t, want, portNames(found))
	}
}

func TestSettingsReachTheProvider(t *testing.T) {
	var overrides []params.Override
	for key, value := range map[string]string{
		"cq_size": "1000", "connect": "rdmacm", "gid_index": "3", "pkey": "0x8001", "ib_service_level": "2",
		"traffic_class": "106", "ib_timeout": "14", "ib_retry_count": "5", "ib_rnr_retry": "6", "ib_min_rnr_timer": "9",
		"ib_max_rdma_dst_ops": "8", "single_copy": "on", "tcp_port_range": "5000-5009", "model_seed": "42",
	} {
		overrides = append(overrides, params.Override{Key: key, Value: value})
	}
	s, err := madeUp().choose(load(t, "tcp:lo", overrides...), Placement{OneHost: true})
	require.NoError(t, err)
	assert.Equal(t, verbs.Config{
		CompletionDepth: 1000, Connect: verbs.ConnectRDMACM, GIDIndex: 3, PartitionKey: 0x8001, ServiceLevel: 2,
		TrafficClass: 106, Timeout: 14, RetryCount: 5, RNRRetry: 6, MinRNRTimer: 9, ReadsInFlight: 8, SingleCopy: true,
		OneHost: true, Networks: []string{"lo"}, LowPort: 5000, HighPort: 5009, Seed: 42,
	}, s.Choices[0].config(zerolog.Logger{}))
}

func TestRealDevicesOpen(t *testing.T) {
	db := load(t, "shm,tcp,model:qlogic")
	s, err := Select(db, Placement{OneHost: true})
	require.NoError(t, err)
	surveyed, err := Survey(db)
	require.NoError(t, err)
	for _, choice := range s.Choices {
		assert.Contains(t, portNames(surveyed), choice.Port.String())
		device, err := choice.Open(zerolog.Nop())
		require.NoError(t, err)
		assert.Equal(t, choice.Port, device.Attributes().Port)
		assert.NoError(t, device.Close())
	}
}
