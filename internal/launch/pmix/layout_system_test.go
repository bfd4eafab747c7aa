//go:build system

package pmix

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
)

func TestLayoutsMatchTheHeader(t *testing.T) {
	source := "#include <stddef.h>\n#include <pmix.h>\n"
	for expression, ours := range map[string]uintptr{
		"sizeof(pmix_proc_t)":                  unsafe.Sizeof(proc{}),
		"offsetof(pmix_proc_t, rank)":          unsafe.Offsetof(proc{}.rank),
		"sizeof(pmix_value_t)":                 unsafe.Sizeof(value{}),
		"offsetof(pmix_value_t, data.bo)":      unsafe.Offsetof(value{}.word),
		"offsetof(pmix_value_t, data.bo.size)": unsafe.Offsetof(value{}.length),
		"sizeof(pmix_info_t)":                  unsafe.Sizeof(info{}),
		"offsetof(pmix_info_t, flags)":         unsafe.Offsetof(info{}.flags),
		"offsetof(pmix_info_t, value)":         unsafe.Offsetof(info{}.value),
		"PMIX_BOOL":                            typeBool,
		"PMIX_UINT32":                          typeUint32,
		"PMIX_BYTE_OBJECT":                     typeByteObject,
		"PMIX_GLOBAL":                          scopeGlobal,
		"PMIX_RANK_WILDCARD":                   everyRank,
	} {
		source += fmt.Sprintf("_Static_assert((%s) == %d, %[1]q);\n", expression, ours)
	}
	compiler := exec.CommandContext(t.Context(), "sh", "-c", `cc -fsyntax-only -I"/usr/lib/$(cc -print-multiarch)/pmix2/include" -x c -`)
	compiler.Stdin = strings.NewReader(source)
	out, err := compiler.CombinedOutput()
	require.NoError(t, err, "%s", out)
}
