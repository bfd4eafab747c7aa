//go:build system

package testnet

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHydraPlacesRanksOnHosts(t *testing.T) {
	n := New(t, Options{Hosts: 3, Decoys: true})
	output, err := n.Hydra(t.Context(), 2, "sh", "-c", `echo $PMI_RANK@$(hostname)`).CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.ElementsMatch(t, []string{"0@host0", "1@host0", "2@host1", "3@host1", "4@host2", "5@host2"}, strings.Fields(string(output)))
}

func TestDecoysComeFirst(t *testing.T) {
	n := New(t, Options{Hosts: 2, Decoys: true})
	require.Regexp(t, `(?s)docker0 .*172\.17\.0\.1/.*dead0.* 10\.99\.0\.2/.*eth0.* 10\.77\.0\.2/`, n.Hosts[1].Shell("ip -4 -brief addr"))
}

// Nothing listens, so a host that can be reached refuses, and one that cannot is silent.
func TestFaults(t *testing.T) {
	for name, o := range map[string]Options{"IPv4": {Hosts: 3}, "IPv6": {Hosts: 3, IPv6Only: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := New(t, o)
			a, b, c := n.Hosts[0], n.Hosts[1], n.Hosts[2]
			answers := func(from, to *Host, port string) bool {
				output, _ := from.Command(t.Context(), "timeout", "2", "bash", "-c", ": </dev/tcp/"+to.Addr.String()+"/"+port).CombinedOutput()
				return strings.Contains(string(output), "refused")
			}
			require.True(t, answers(a, b, "9"))

			n.Partition(a, b)
			require.False(t, answers(a, b, "9"))
			require.True(t, answers(a, c, "9"))
			n.Heal()

			b.Firewall(9, 10)
			require.True(t, answers(a, b, "9"))
			require.False(t, answers(a, b, "11"))
			n.Heal()

			n.Lose(100)
			require.False(t, answers(a, c, "9"))
			require.True(t, answers(n.Switch, c, "9"))
		})
	}
}
