package params

import (
	"fmt"
	"slices"
	"strings"
)

var (
	settingNames = namesOf(table)
	fileKeys     = slices.Concat(namesOf(Conditions()), settingNames, []string{rejectKey})
)

func namesOf(keys []Key) []string {
	names := make([]string, len(keys))
	for i, key := range keys {
		names[i] = key.Name
	}
	return names
}

// suggestKey is the remedy for an unknown key.
func suggestKey(name string, known []string) string {
	best, near := nearest(name, known)
	if near {
		return fmt.Sprintf("did you mean %s?", best)
	}
	return fmt.Sprintf(`the nearest is %s, and "gobtl params keys" lists them all`, best)
}

// nearest returns the known name that is most like name, and whether the two
// are near enough for name to be a slip.
func nearest(name string, known []string) (best string, near bool) {
	name = strings.ToLower(fmt.Sprintf("%.64s", name))
	name = strings.TrimPrefix(name, "btl_openib_")
	closest := func(names []string) string {
		return slices.MinFunc(names, func(a, b string) int { return editDistance(name, a) - editDistance(name, b) })
	}
	best = closest(known)
	if editDistance(name, best) <= max(1, len(best)/4) {
		return best, true
	}
	// A word left out or added: "inline", "log_level".
	related := slices.DeleteFunc(slices.Clone(known), func(k string) bool {
		return (len(name) < 5 || !strings.Contains(k, name)) && !strings.Contains("_"+name+"_", "_"+k+"_")
	})
	if len(related) > 0 {
		return closest(related), true
	}
	return best, false
}

// editDistance counts the insertions, deletions, changes and swaps of
// neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			switch {
			case i == 0 || j == 0:
				d[i][j] = i + j
			case a[i-1] == b[j-1]:
				d[i][j] = d[i-1][j-1]
			default:
				d[i][j] = 1 + min(d[i-1][j], d[i][j-1], d[i-1][j-1])
				if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
					d[i][j] = min(d[i][j], 1+d[i-2][j-2])
				}
			}
		}
	}
	return d[len(a)][len(b)]
}
