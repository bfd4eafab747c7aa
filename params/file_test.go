package params

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const cleanFile = `[rack.7]
vendor_id = 0x2c9,0x15b3
vendor_part_id = 4115,4117
mtu = 2048
use_eager_rdma = 0
eager_limit = 65536
receive_queues = P,128,256:S,65536,64
`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanFile) }
	utf16 := func(order unicode.Endianness) string {
		text, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(replace("\n", "\r\n"))
		require.NoError(t, err)
		return text
	}
	site(t, cleanFile)
	want := mustLoad(t).For(connectX4).Settings
	require.Equal(t, Queues{{Size: 128, Count: 256}, {Shared: true, Size: 65536, Count: 64}}, want.ReceiveQueues)

	for name, text := range map[string]string{
		"CRLF":               replace("\n", "\r\n"),
		"CR":                 replace("\n", "\r"),
		"no last newline":    cleanFile + "#mtu=512",
		"byte-order marks":   "\ufeff# one file\n\ufeff" + cleanFile,
		"UTF-16LE":           utf16(unicode.LittleEndian),
		"UTF-16BE":           utf16(unicode.BigEndian),
		"Latin-1 comment":    "# r\xe9seau\n" + cleanFile,
		"capitals":           strings.ToUpper(cleanFile),
		"tabs":               replace(" ", "\t", "\n", "\t\n\t", ",", "\t,\t"),
		"no blanks":          replace(" ", ""),
		"no-break spaces":    replace(" ", "\u00a0"),
		"colons":             replace(" =", ":"),
		"# comments":         replace("\n", " # it's [5],2\n"),
		"; comments":         replace("\n", ";checked\n;mtu=512\n"),
		"// comments":        replace("\n", " // a /* b\n"),
		"block comments":     replace("=", "/* # */ =", "\n", " /* one\nmtu = 512\n*/\n"),
		"marks in a name":    replace("rack.7", "rack #7; a//b /* [old]"),
		"quotes":             replace("]\n", "]\n", "= ", `= "`, "\n", "\" # why\n"),
		"curly quotes":       replace("2048", "“2048”", "4115,4117", "'4115', '4117'"),
		"trailing commas":    replace("]\n", "]\n", "\n", ",\n"),
		"words and units":    replace("= 0\n", "= Off\n", "65536", "64 KiB", "2048", "2k"),
		"padded ids":         replace("0x2c9", "0X0002C9", "4115,", "0x1013 "),
		"repeated names":     replace("use_", "[rack.7]\nvendor_id = 713\nvendor_part_id = 4115\nuse_"),
		"no parent sections": "[rack]\nvendor_id = 1\nvendor_part_id = 1\nmax_sge = 9\n" + cleanFile,
		"Open MPI's hint":    cleanFile + "rdmacm_reject_causes_connect_error = 1\n",
	} {
		t.Run(name, func(t *testing.T) {
			site(t, text)
			db := mustLoad(t)
			assert.Equal(t, want, db.For(connectX4).Settings)
			assert.Empty(t, db.Warnings())
		})
	}
}

func TestMistakesAreNeverSilent(t *testing.T) {
	for _, test := range []struct{ text, want string }{
		{"[x]\nmtu = 512", "error a.ini:1: [x] vendor_id is missing"},
		{"[x]\nvendor_id = 5", "error a.ini:1: [x] vendor_part_id is missing"},
		{"[default]\nlink_layer = Ethernet", "error a.ini:1: [default] vendor_id is missing"},
		{"[x]\nvendor_id = *\nvendor_part_id = 4115;4117", "commas separate a list"},
		{"[x]\nvendor_id = 02c9\nvendor_part_id = 1", "error a.ini:2: [x] vendor_id = \"02c9\": \"02c9\" is not decimal; if it is hexadecimal, write 0x02c9 or 713"},
		{"[default]\ndevices = shm;tcp", "error a.ini:2:"},
		{forConnectX4 + "mtu = 3000", `error a.ini:4: [site] mtu = "3000": not valid; use 256, 512, 1024, 2048 or 4096`},
		{forConnectX4 + "max_inline_data = -2", "out of range; use -1 to 1M bytes"},
		{forConnectX4 + "max_inline_data = 0200", "write 200 or 128"},
		{forConnectX4 + "receive_queues = P,128,8;S,4K,8", "error a.ini:4: [site] receive_queues"},
		{forConnectX4 + "link_layer = token ring", "use InfiniBand or Ethernet"},
		{forConnectX4 + "device = mlx5_[", "use names or patterns"},
		{forConnectX4 + "log = debug", "error a.ini:4: [site] log holds for the whole job"},
		{forConnectX4 + "mtu 512", "error a.ini:4: \"mtu 512\" is not"},
		{forConnectX4 + "S,128,8:S,4K,8", "a value cannot go on over lines"},
		{forConnectX4 + "mtu = `512", "error a.ini:4:"},
		{forConnectX4 + "[next", "error a.ini:4: \"[next\" is not a section header"},
		{forConnectX4 + "[next] mtu = 512", "is not a section header"},
		{forConnectX4 + "/* mtu = 512\n\n", "error a.ini:4: this /* comment has no */"},
		{"[\x00x\x00]\x00", "save it as UTF-8"},

		{forConnectX4 + "eager_limt = 1", `warning a.ini:4: [site] unknown key "eager_limt" is ignored; did you mean eager_limit?`},
		{forConnectX4 + "btl_openib_ib_timeout = 1", "did you mean ib_timeout?"},
		{forConnectX4 + "colour = red", "gobtl params keys"},
		{forConnectX4 + "mtu =", "warning a.ini:4: [site] mtu is ignored, since it has no value"},
		{forConnectX4 + "vendor_part_id = 4117", "warning a.ini:4: [site] vendor_part_id replaces the value on line 3"},
		{"mtu = 512", "warning a.ini:1: \"mtu\" is ignored, since it is in no section"},
		{"[x]", "warning a.ini:1: [x] the section is ignored"},
		{"[x]\nvendor_id = 8086\nvendor_part_id = *", "warning a.ini:2: [x] vendor_id 8086 is read as decimal"},
		{"[x]\nvendor_id = 0x2c9\nvendor_part_id = 1013", "write 0x1013"},

		{"# nothing", "note a.ini: the file has no entries"},
		{"[x]\nvendor_id = 0x15b3\nvendor_part_id = 4115", "usually report 0x02c9"},
		{"[default]\nmtu = 2048", "put it in a section with vendor_id = *"},
		{"[default]\neager_limit = 1", "holds for adapters, but is overridden by the built-in [Shared memory]"},
		{forConnectX4 + "mtu = 512\n" + forConnectX4 + "mtu = 2K", "note a.ini:4: [site] mtu = 512 is shadowed by mtu = 2048 in [site] (a.ini:8)"},
		{forConnectX4 + "mtu = 512\n[one]\nvendor_id = *\ndevice = mlx5_0\nmtu = 256", "note a.ini:8: [one] mtu = 256 is shadowed by mtu = 512"},
	} {
		t.Run(test.want, func(t *testing.T) {
			problems := Check(site(t, test.text)...)
			require.Len(t, problems, 1)
			problem := problems[0]
			assert.Contains(t, fmt.Sprintf("%s %v", problem.Severity, problem), test.want)

			db, err := Load()
			switch problem.Severity {
			case Error:
				assert.ErrorContains(t, err, problem.Error())
			case Warning:
				require.NoError(t, err)
				assert.Equal(t, []string{problem.Error()}, db.Warnings())
			case Note:
				require.NoError(t, err)
				assert.Empty(t, db.Warnings())
			}
		})
	}
}

func TestCheckReportsEverythingInOrder(t *testing.T) {
	paths := site(t, forConnectX4+"mtu = 512\nwhat\nmax_sge = 0\nmut = 1\n[x]\npkey = 1\n", "[all]\nvendor_id = *\nmtu = 256\n")
	var got []string
	for _, p := range Check(append(paths, "missing.ini")...) {
		got = append(got, fmt.Sprintf("%s:%d %s", p.Source, p.Line, p.Severity))
	}
	assert.Equal(t, []string{"a.ini:4 note", "a.ini:5 error", "a.ini:6 error", "a.ini:7 warning", "a.ini:8 error", "missing.ini:0 error"}, got)
}

func TestCheckLeavesIntendedOverlapsAlone(t *testing.T) {
	assert.Empty(t, Check(site(t, "[default]\nmtu = 512\nlog = info\n"+
		"[all]\nvendor_id = *\nmtu = 1024\n"+
		forConnectX4+"link_layer = ib\nmtu = 4096\n"+
		forConnectX4+"link_layer = roce\nmtu = 2048\n"+
		"[shm]\nvendor_id = 0x1000001\nvendor_part_id = 0\nmtu = 256\n")...))
}

func TestCheckSaysWhenItStopsComparing(t *testing.T) {
	problems := Check(site(t, manyEntries(2000))...)
	require.Len(t, problems, 1)
	assert.Contains(t, problems[0].Message, "too many entries")
}

func manyEntries(n int) string {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "[same name]\nvendor_id = 0x2c9\nvendor_part_id = %#x\nmtu = 2048 # why\n", i)
	}
	return b.String()
}

func FuzzFile(f *testing.F) {
	for _, seed := range []string{cleanFile, "[default]\nlog=\"info\"/*\n*/\n", "[]\n-=`\n\"a\":'b';1", "[a]]\n=\n[ ]\ndevice=[\\"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, saved string) {
		text, err := ReadText(strings.NewReader(saved))
		if err != nil {
			return
		}
		problems := newReport(1000)
		db := Database{entries: parseFile("f", text, builtIn(), problems)}
		noteOverriddenDefaults(problems, db.entries)
		noteShadows(problems, db.entries)
		for _, p := range problems.problems {
			if p.Source != "" {
				assert.True(t, 1 <= p.Line && p.Line <= strings.Count(text, "\n")+1, "no such line: %v", p)
			}
		}
		for _, value := range db.For(connectX4).Values() {
			key, _ := findKey(value.Key)
			_, err := key.parse(value.Text)
			assert.NoError(t, err, "%s = %s", value.Key, value.Text)
		}
	})
}

func BenchmarkSiteFile(b *testing.B) {
	for _, entries := range []int{2_000, 20_000, 200_000} {
		text := manyEntries(entries)
		b.Run(fmt.Sprint(entries), func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				parseFile("f", text, builtIn(), newReport(20))
			}
		})
	}
}
