package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const ticket = `> hca_id: mlx4_0
>   transport: InfiniBand (0)
>   vendor_id: 0x02c9
>   vendor_part_id: 4099
>     port: 1
>       state: PORT_ACTIVE (4)
>       active_mtu: 2048 (4)
>       link_layer: InfiniBand
>       active_width: 4X (2)
>       active_speed: 14.0 Gbps (16)
>     port: 2
>       state: PORT_DOWN (1)
> hca_id: efa0
>   transport: unspecified (4)
>   vendor_id: 0x1d0f
>   vendor_part_id: 61346
>     port: 1
>       state: PORT_ACTIVE (4)
> hca_id: new0
>   vendor_id: 0xabcd
>   vendor_part_id: 1
>     port: 1
>       state: PORT_ACTIVE (4)
>     port: 2
>       active_mtu: 4096 (5)
> hca_id: irdma0
>   vendor_id: 0x8086
`

func TestInfoOnSavedText(t *testing.T) {
	useSiteFile(t, "")
	o := invoke(ticket, "info", "--devinfo", "-", "--json")
	ports := decoded[[]map[string]any](t, o)
	want := []map[string]any{
		{
			"device": "mlx4_0", "port": 1.0, "vendor_id": 713.0, "vendor_part_id": 4099.0, "matched": true, "state": "active",
			"link_layer": "InfiniBand", "active_mtu": 2048.0, "data_rate_gbps": 54.55, "usable": true, "reason": "",
		},
		{"port": 2.0, "state": "down", "link_layer": nil, "active_mtu": nil, "data_rate_gbps": nil, "usable": false},
		{"device": "efa0", "state": "active", "usable": false},
		{"device": "new0", "matched": false, "usable": true},
		{"state": nil, "usable": false, "reason": "the text does not give the port's state"},
		{"vendor_part_id": nil, "matched": false, "settings": nil, "reason": "the text does not give the adapter's ids"},
	}
	require.Len(t, ports, len(want))
	for i := range want {
		assert.Subset(t, ports[i], want[i])
	}
	assert.Contains(t, ports[2]["reason"], "RC")
	assert.Equal(t, 1, strings.Count(o.stderr, "warning"), "one warning for the unknown adapter")

	text := invoke(ticket, "info", "--devinfo", "-").stdout
	assert.Contains(t, text, "54.5 Gb/s (4X FDR)")
	assert.Regexp(t, `mtu +2048 +the port's active_mtu`, text)
	assert.Regexp(t, `usable +no: .*down`, text)
	assert.Regexp(t, `settings +as for new0 port 1`, text)
}

func TestInfoAppliesSiteFile(t *testing.T) {
	useSiteFile(t, "[spare]\nvendor_id = *\ndevice = mlx4_0:1\nignore_device = yes\n")
	ports := decoded[[]map[string]any](t, invoke(ticket, "info", "--devinfo", "-", "--json"))
	assert.Equal(t, false, ports[0]["usable"])
	assert.Contains(t, ports[0]["reason"], "[spare]")
}

func TestInfoOnThisHost(t *testing.T) {
	useSiteFile(t, "")
	ports := decoded[[]map[string]any](t, invoke("", "info", "--json"))
	require.NotEmpty(t, ports)
	assert.Subset(t, ports[0], map[string]any{"device": "shm", "matched": true, "usable": true})
	assert.NotContains(t, invoke("", "info").stdout, "model:")
}

func TestModelsAreCalledModels(t *testing.T) {
	useSiteFile(t, "")
	assert.Regexp(t, `^model:qlogic port 1 \(a model, not an adapter\): vendor_id 0x1175`, invoke("", "params", "show", "model:qlogic").stdout)
	t.Setenv("GOBTL_DEVICES", "model:mlx5")
	assert.Contains(t, invoke("", "info").stdout, "model:mlx5 port 1 (a model, not an adapter)")
	assert.Contains(t, invoke("", "info", "--json").stdout, `"model": true`)
}
