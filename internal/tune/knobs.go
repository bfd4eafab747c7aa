package tune

import (
	"slices"
	"strconv"
	"strings"

	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

const (
	keyEagerRDMA = "use_eager_rdma"
	keyRingSize  = "eager_rdma_size"
)

// A knob is a setting to tune.
type knob struct {
	params.Value          // before tuning
	Others       []string // the values to try, spelt as params prints them
	FixedBy      string   // the variable that sets it, if any
}

// knobsFor lists the settings that matter on a port, in the order to tune them.
func knobsFor(db *params.Database, port verbs.Port) (knobs []knob) {
	uncapped := port
	uncapped.ActiveMTU = 0 // the file may serve other ports too
	values := db.For(uncapped).Values()
	add := func(key string, others ...string) {
		k := knob{Value: values[slices.IndexFunc(values, func(v params.Value) bool { return v.Key == key })]}
		k.Others = slices.DeleteFunc(others, func(text string) bool { return text == k.Text })
		if k.From == (params.Key{Name: key}).Variable() {
			k.FixedBy = k.From
		}
		knobs = append(knobs, k)
	}
	add(keyEagerRDMA, "on", "off")
	add("eager_limit", "4K", "12K", "32K", "128K")
	add(keyRingSize, "64K", "256K", "1M", "4M")
	if !verbs.IsAdapter(port.VendorID) {
		add("max_inline_data", "128", "4K", "256K")
		return knobs
	}
	add("max_inline_data", "0", "64", "256", "-1")
	var mtus []string
	for mtu := 1024; mtu <= port.ActiveMTU; mtu *= 2 {
		if mtu != db.For(port).MTU {
			mtus = append(mtus, strconv.Itoa(mtu))
		}
	}
	add("mtu", mtus...)
	add("rdma_pipeline_frag_size", "256K", "1M", "4M")
	return knobs
}

// fromSite reports whether a site's file gives the value, which may be the file that is being replaced.
func (k knob) fromSite() bool {
	return k.FixedBy == "" && k.From != params.DefaultOrigin && !strings.HasPrefix(k.From, params.BuiltIn+" ")
}
