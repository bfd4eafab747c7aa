package verbs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gobtl/gobtl/verbs"
)

func TestWorkIsCheckedAgainstItsLimits(t *testing.T) {
	granted, maxMessage := verbs.Capacity{Gather: 2, Inline: 8}, 16
	segments := func(lengths ...int) (local []verbs.Segment) {
		for _, n := range lengths {
			local = append(local, verbs.Segment{Bytes: make([]byte, n)})
		}
		return local
	}
	for _, w := range []verbs.Work{
		{Op: verbs.OpWrite},
		{Op: verbs.OpSend, Inline: true, Local: segments(4, 4)},
		{Op: verbs.OpRead, Local: segments(16)},
	} {
		assert.NoError(t, w.Check(granted, maxMessage))
	}
	for cause, w := range map[string]verbs.Work{
		"not a work request":    {Op: verbs.OpRecv},
		"one segment":           {Op: verbs.OpRead, Local: segments(1, 1)},
		"cannot be inline":      {Op: verbs.OpRead, Inline: true, Local: segments(1)},
		"3 segments exceed":     {Local: segments(1, 1, 1)},
		"9 inline bytes exceed": {Inline: true, Local: segments(4, 5)},
		"17 bytes exceed":       {Local: segments(8, 9)},
	} {
		assert.ErrorContains(t, w.Check(granted, maxMessage), cause)
	}
}
