package params

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl"
	"github.com/gobtl/gobtl/verbs"
)

func TestBuiltInFileIsClean(t *testing.T) {
	problems := newReport(100)
	entries := parseFile(BuiltIn, gobtl.DeviceParams, nil, problems)
	noteShadows(problems, entries)
	noteUnreportedVendor(problems, entries)
	assert.Empty(t, problems.problems)

	db := Database{entries: entries}
	assert.Equal(t, defaults().Settings, db.Job().Settings, "[default] agrees with the table")
}

func TestBuiltInEntries(t *testing.T) {
	db := Database{entries: builtIn()}
	for _, test := range []struct {
		device       string
		vendor, part uint32
		entry        string
		mtu, inline  int
	}{
		{"", 0x1fc1, 29216, "QLogic InfiniPath and TrueScale", 4096, 0},
		{"", 0x1077, 29216, "QLogic InfiniPath and TrueScale", 4096, 0},
		{"", 0x1175, 29216, "QLogic InfiniPath and TrueScale", 4096, 0},
		{"", 0x1077, 5718, "Marvell FastLinQ", 4096, 128},
		{"", 0x066a, 23108, "Mellanox InfiniHost", 2048, 128},
		{"", 0x15b3, 4129, "NVIDIA ConnectX-7", 4096, 256},
		{"", 0x02c9, 4199, "NVIDIA, any part", 4096, 256},
		{"", 0x8086, 5522, "Intel E810", 4096, 101},
		{"", 0x626d74, 3, "Soft-iWARP", 4096, 80},
		{"rxe0", 0xffffff, 0, "Soft-RoCE", 4096, 256},
		{"rxe0", 0, 0, "Soft-RoCE without ids", 4096, 256},
		{"mana_0", 0, 0, "Microsoft MANA without ids", 4096, 0},
		{"other0", 0, 0, "", 1024, 128},
	} {
		r := db.For(verbs.Port{Device: test.device, VendorID: test.vendor, PartID: test.part})
		assert.Equal(t, []any{test.entry, test.entry != "", test.mtu, test.inline, true}, []any{r.Entry, r.Matched, r.MTU, r.MaxInlineData, r.UseEagerRDMA})
	}
	assert.True(t, db.For(verbs.Port{VendorID: 0x8086}).IgnoreDevice, "the Xeon Phi")
}

// readAsOpenMPI is a second, naive reader, enough for the files that Open MPI ships.
func readAsOpenMPI(t *testing.T, text string) map[verbs.Port]map[string]string {
	ids := func(list string) (ids []uint32) {
		for item := range strings.SplitSeq(list, ",") {
			id, err := strconv.ParseUint(strings.TrimSpace(item), 0, 32)
			require.NoError(t, err)
			ids = append(ids, uint32(id))
		}
		return ids
	}
	pairs := make(map[verbs.Port]map[string]string)
	for _, section := range strings.Split(text, "\n[")[1:] {
		values := make(map[string]string)
		for _, match := range regexp.MustCompile(`(?m)^(\w+) *= *(.*\S)`).FindAllStringSubmatch(section, -1) {
			values[strings.ToLower(match[1])] = match[2]
		}
		for _, vendor := range ids(values[vendorKey]) {
			for _, part := range ids(values[partKey]) {
				port := verbs.Port{VendorID: vendor, PartID: part}
				if pairs[port] == nil {
					pairs[port] = make(map[string]string)
				}
				maps.Copy(pairs[port], values)
			}
		}
	}
	return pairs
}

func TestOpenMPIFiles(t *testing.T) {
	dir, err := filepath.Abs("../../shared/reference/ini")
	require.NoError(t, err)
	paths, _ := filepath.Glob(filepath.Join(dir, "*.ini"))
	if len(paths) == 0 {
		t.Skipf("Open MPI's files are not in %s", dir)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			site(t, string(text))
			db, stock := mustLoad(t), Database{entries: builtIn()}
			assert.Empty(t, db.Warnings())

			pairs := readAsOpenMPI(t, string(text))
			require.NotEmpty(t, pairs)
			for port, want := range pairs {
				r := db.For(port)
				bit := map[bool]string{false: "0", true: "1"}
				got := map[string]string{
					"mtu": strconv.Itoa(r.MTU), "max_inline_data": strconv.Itoa(r.MaxInlineData), "receive_queues": r.ReceiveQueues.String(),
					"use_eager_rdma": bit[r.UseEagerRDMA], "ignore_device": bit[r.IgnoreDevice],
				}
				delete(want, vendorKey)
				delete(want, partKey)
				assert.Subset(t, got, want, "%+v", port)
				if port != (verbs.Port{}) {
					assert.True(t, stock.For(port).Matched, "%+v", port)
					assert.NotContains(t, stock.For(port).Entry, "any part", "%+v", port)
				}
			}
		})
	}
}

func BenchmarkBuiltInFile(b *testing.B) {
	for b.Loop() {
		db := Database{entries: parseFile(BuiltIn, gobtl.DeviceParams, nil, newReport(0))}
		db.For(connectX4)
	}
}
