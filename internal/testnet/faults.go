package testnet

import "fmt"

// Partition silently drops everything between a host and each of the others given.
func (n *Net) Partition(h *Host, others ...*Host) {
	n.t.Helper()
	for _, other := range others {
		h.drop(other.from())
		other.drop(h.from())
	}
}

// Lose drops 1 to 100 percent of the packets between hosts, at random.
func (n *Net) Lose(percent int) {
	n.t.Helper()
	for _, h := range n.Hosts {
		h.drop(fmt.Sprintf("iifname %s %s saddr != %s numgen random mod 100 >= %d", Interface, h.family(), n.Switch.Addr, 100-percent))
	}
}

// Firewall makes a host drop TCP connections from the others, unless they are
// to a port from low to high. Its own connections get their replies.
func (h *Host) Firewall(low, high uint16) {
	h.t.Helper()
	h.drop(fmt.Sprintf("iifname %s tcp flags & (syn | ack) == syn tcp dport != %d-%d", Interface, low, high))
}

// Heal undoes every Partition, Lose and Firewall.
func (n *Net) Heal() {
	n.t.Helper()
	for _, h := range n.Hosts {
		h.Shell("nft flush ruleset")
	}
}

func (h *Host) family() string {
	if h.Addr.Is6() {
		return "ip6"
	}
	return "ip"
}

func (h *Host) from() string { return fmt.Sprintf("%s saddr %s", h.family(), h.Addr) }

// drop acts on arriving packets, since a sender would learn of a drop at its own end.
func (h *Host) drop(match string) {
	h.t.Helper()
	h.Shell(fmt.Sprintf("nft 'add table inet faults; add chain inet faults input { type filter hook input priority 0; }; add rule inet faults input %s drop'", match))
}
