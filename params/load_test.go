package params

import (
	"encoding/json"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/verbs"
)

var (
	connectX4 = verbs.Port{Device: "mlx5_0", Number: 1, VendorID: 0x02c9, PartID: 4115, LinkLayer: verbs.InfiniBand}
	stranger  = verbs.Port{Device: "new_0", Number: 1, VendorID: 0xabcd, PartID: 7, MaxMTU: 4096}
)

const forConnectX4 = "[site]\nvendor_id = 0x02c9\nvendor_part_id = 4115\n"

// site isolates a test from the user's settings, writes each text to a file
// (a.ini, b.ini, ...) in a new working directory, and names them for Load.
func site(t *testing.T, texts ...string) (paths []string) {
	t.Helper()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, envPrefix) {
			t.Setenv(name, "")
		}
	}
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("XDG_CONFIG_HOME", dir)
	for i, text := range texts {
		paths = append(paths, string(rune('a'+i))+".ini")
		require.NoError(t, os.WriteFile(paths[i], []byte(text), 0o644))
	}
	t.Setenv(FilesVariable, strings.Join(paths, ":"))
	return paths
}

func mustLoad(t *testing.T, overrides ...Override) *Database {
	t.Helper()
	db, err := Load(overrides...)
	require.NoError(t, err)
	return db
}

func TestEveryFieldHasOneKey(t *testing.T) {
	require.Len(t, table, reflect.TypeFor[Settings]().NumField())
	written := make(map[string]string)
	for _, key := range table {
		for _, text := range []string{"4096", "1", "P,128,8", "rdmacm", "error", "1s"} {
			set, err := key.parse(text)
			if err != nil {
				continue
			}
			var s Settings
			set(&s)
			for field, value := range reflect.ValueOf(s).Fields() {
				if !value.IsZero() {
					written[field.Name] = key.Name
				}
			}
		}
	}
	assert.Len(t, written, len(table))
}

func TestEveryValueReadsBack(t *testing.T) {
	site(t)
	r := mustLoad(t).Job()
	var overrides []Override
	for _, value := range r.Values() {
		overrides = append(overrides, Override{value.Key, value.Text})
	}
	assert.Equal(t, r.Settings, mustLoad(t, overrides...).Job().Settings)
}

func TestOrderOfSources(t *testing.T) {
	site(t,
		forConnectX4+"max_sge = 4\ncq_size = 4\npkey = 4\ngid_index = 4\n",
		"[all]\nvendor_id = *\ncq_size = 5\npkey = 5\ngid_index = 5\n[default]\nib_timeout = 1\nmax_send_wr = 1\nmtu = 256\nlog = debug\n")
	require.NoError(t, os.Mkdir("gobtl", 0o755))
	require.NoError(t, os.WriteFile(siteFile, []byte(forConnectX4+"max_send_wr = 3\nmax_sge = 3\n"), 0o644))
	user, err := filepath.Abs(siteFile)
	require.NoError(t, err)
	t.Setenv("GOBTL_PKEY", "6")
	t.Setenv("GOBTL_GID_INDEX", "6")

	db := mustLoad(t, Override{"gid_index", "7"})
	got := make(map[string]string)
	for _, value := range db.For(connectX4).Values() {
		got[value.Key] = value.Text + " from " + value.From
	}
	assert.Subset(t, got, map[string]string{
		"ib_retry_count": "7 from default",
		"ib_timeout":     "1 from b.ini [default]",
		"mtu":            "4096 from built-in [Mellanox ConnectX-4]",
		"max_send_wr":    "3 from " + user + " [site]",
		"max_sge":        "4 from a.ini [site]",
		"cq_size":        "5 from b.ini [all]",
		"pkey":           "0x6 from GOBTL_PKEY",
		"gid_index":      "7 from option gid_index",
	})
	assert.Equal(t, zerolog.DebugLevel, db.Job().Log)
	assert.Equal(t, 256, db.Job().MTU)
	files := db.Files()
	assert.Equal(t, BuiltIn, files[0])
	assert.Equal(t, []string{user, "a.ini", "b.ini"}, files[len(files)-3:])
	assert.Empty(t, db.Warnings())
}

func TestSpecificEntryWins(t *testing.T) {
	const ids = "vendor_id = 0x02c9\nvendor_part_id = 4115\n"
	site(t, "[exact]\n"+ids+"device = mlx5_7, MLX5_8:2\n"+
		"[pattern]\n"+ids+"device = mlx5_[5-9]\n"+
		"[RoCE]\n"+ids+"link_layer = ethernet\n"+
		"[earlier]\n"+ids+"[later]\n"+ids+
		"[vendor]\nvendor_id = 0x02c9\nvendor_part_id = *\n"+
		"[all]\nvendor_id = *\nvendor_part_id = *\n")
	db := mustLoad(t)
	for _, test := range []struct {
		want string
		port verbs.Port
	}{
		{"exact", verbs.Port{VendorID: 0x02c9, PartID: 4115, Device: "mlx5_7", Number: 1}},
		{"exact", verbs.Port{VendorID: 0x02c9, PartID: 4115, Device: "mlx5_8", Number: 2}},
		{"pattern", verbs.Port{VendorID: 0x02c9, PartID: 4115, Device: "mlx5_8", Number: 1}},
		{"RoCE", verbs.Port{VendorID: 0x02c9, PartID: 4115, LinkLayer: verbs.Ethernet}},
		{"later", verbs.Port{VendorID: 0x02c9, PartID: 4115}},
		{"vendor", verbs.Port{VendorID: 0x02c9, PartID: 1}},
		{"all", stranger},
		{"all", verbs.Port{}},
		{"Shared memory", verbs.Port{VendorID: verbs.VendorSHM}},
		{"TCP", verbs.Port{VendorID: verbs.VendorTCP}},
	} {
		assert.Equal(t, test.want, db.For(test.port).Entry, "%+v", test.port)
	}
}

func TestPortCapsMTU(t *testing.T) {
	site(t)
	port := connectX4
	port.ActiveMTU = 2048
	r := mustLoad(t, Override{"mtu", "4K"}).For(port)
	assert.Equal(t, 2048, r.MTU)
	assert.Equal(t, "the port's active_mtu, capping 4096 from option mtu", r.Origin("mtu"))
	assert.Equal(t, 512, mustLoad(t, Override{"mtu", "512"}).For(port).MTU)
}

func TestUnknownAdapterEntryCanBePasted(t *testing.T) {
	for _, port := range []verbs.Port{stranger, {Device: "noids0", MaxMTU: 4096}, {MaxMTU: 4096}} {
		site(t)
		db := mustLoad(t)
		require.False(t, db.For(port).Matched)
		warning, entry, _ := strings.Cut(db.UnknownAdapter(port), "\n\n")
		assert.Contains(t, warning, BuiltIn)

		assert.Empty(t, Check(site(t, entry)...))
		db = mustLoad(t)
		assert.True(t, db.For(port).Matched)
		assert.Equal(t, 4096, db.For(port).MTU)
		assert.Equal(t, 1024, db.Job().MTU, "the entry is not a default section")
	}
}

func TestVariables(t *testing.T) {
	for variable, meant := range map[string]string{
		"GOBTL_DEVICE":            "GOBTL_DEVICES",
		"GOBTL_MUT":               "GOBTL_MTU",
		"gobtl_mtu":               "GOBTL_MTU",
		"GOBTL_EAGER_RDMA":        "GOBTL_USE_EAGER_RDMA",
		"GOBTL_LOG_LEVEL":         "GOBTL_LOG",
		"GOBTL_DEVICE_PARAM_FILE": FilesVariable,
		"GOBTL_TEST_MTU":          "",
		"GOBTL_HOME":              "",
		"GOBTL_":                  "",
	} {
		t.Run(variable, func(t *testing.T) {
			site(t)
			t.Setenv(variable, "1")
			var want []string
			if meant != "" {
				want = []string{"unknown variable " + variable + " is ignored; did you mean " + meant + "?"}
			}
			assert.Equal(t, want, mustLoad(t).Warnings())
		})
	}

	site(t)
	t.Setenv("GOBTL_MTU", " ")
	t.Setenv(FilesVariable, "::")
	assert.Equal(t, 4096, mustLoad(t).For(connectX4).MTU, "empty variables count as unset")
}

func TestLoadReportsEverySource(t *testing.T) {
	site(t, forConnectX4+"mtu = 3000\n")
	t.Setenv(FilesVariable, "a.ini:missing.ini:.")
	t.Setenv("GOBTL_STATS", "maybe")
	_, err := Load(Override{"eager_limt", "1"}, Override{"max_sge", "0"})
	assert.EqualError(t, err, `a.ini:4: [site] mtu = "3000": not valid; use 256, 512, 1024, 2048 or 4096
missing.ini: no such file or directory (named in GOBTL_DEVICE_PARAM_FILES)
.: is a directory (named in GOBTL_DEVICE_PARAM_FILES)
GOBTL_STATS = "maybe": not valid; use on or off (also 1/0, yes/no, true/false)
unknown setting "eager_limt"; did you mean eager_limit?
option max_sge = "0": out of range; use 1 to 1024`)
}

func TestLimits(t *testing.T) {
	site(t, "")
	require.NoError(t, os.Truncate("a.ini", maxFileSize+1))
	_, err := Load()
	assert.ErrorContains(t, err, "a.ini: larger than the limit of 16 MiB")

	site(t, strings.Repeat("nonsense\n", 500))
	_, err = Load()
	assert.ErrorContains(t, err, "only the first 20 errors are shown")

	site(t, forConnectX4+strings.Repeat("colour = red\n", 5000)+"mtu = 512\n")
	db := mustLoad(t)
	assert.Len(t, db.Warnings(), 21)
	assert.Equal(t, 512, db.For(connectX4).MTU, "an entry goes on across batches and past the last warning")
}

func TestValuesAsJSON(t *testing.T) {
	site(t, forConnectX4+"mtu = 2K\nuse_eager_rdma = no\nreceive_queues = p,64K,8\n")
	text, err := json.Marshal(mustLoad(t).For(connectX4).Values())
	require.NoError(t, err)
	assert.True(t, strings.HasPrefix(string(text),
		`{"mtu":{"value":2048,"from":"a.ini [site]"},"use_eager_rdma":{"value":false,"from":"a.ini [site]"},`), "%s", text)
	assert.Contains(t, string(text), `"receive_queues":{"value":"P,65536,8",`)
}
