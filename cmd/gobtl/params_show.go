package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

type showOptions struct {
	asJSON    bool
	linkLayer string
	device    string
}

func paramsShowCommand() *cobra.Command {
	var options showOptions
	cmd := &cobra.Command{
		Use:   "show {VENDOR PART | DEVICE}",
		Short: "Show the settings for a pair of ids or a device, with their origins",
		Long: `Show the settings for a pair of ids, or for a device of this host, with the origin of each.

Ids are decimal, or hexadecimal after 0x. With ids alone, entries that require a
link layer or a device name do not apply; --link-layer and --device supply those.`,
		Example: `  gobtl params show 0x1175 29216
  gobtl params show mlx5_0:2
  GOBTL_DEVICE_PARAM_FILES=site.ini gobtl params show 0x02c9 4129 --link-layer Ethernet --json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 && len(args) != 2 {
				return errors.New("give a vendor id and a part id, or a device, as in: gobtl params show 0x02c9 4129")
			}
			return nil
		},
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              options.run,
	}
	cmd.Flags().BoolVar(&options.asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&options.linkLayer, "link-layer", "", "with ids: the port's link layer, InfiniBand or Ethernet")
	cmd.Flags().StringVar(&options.device, "device", "", "with ids: the device's `name`, such as mlx5_0")
	return cmd
}

func (o *showOptions) run(cmd *cobra.Command, args []string) error {
	db, err := loadDatabase(cmd)
	if err != nil {
		return err
	}
	port, err := o.port(db, args)
	if err != nil {
		return err
	}
	resolved := db.For(port)
	if !resolved.Matched {
		printWarning(cmd, db.UnknownAdapter(port))
	}
	if o.asJSON {
		return printJSON(cmd.OutOrStdout(), struct {
			Device   string        `json:"device,omitempty"`
			VendorID uint32        `json:"vendor_id"`
			PartID   uint32        `json:"vendor_part_id"`
			Matched  bool          `json:"matched"`
			Entry    string        `json:"entry,omitempty"`
			Files    []string      `json:"files"`
			Settings params.Values `json:"settings"`
		}{port.String(), port.VendorID, port.PartID, resolved.Matched, resolved.Entry, db.Files(), resolved.Values()})
	}
	title := formatIDs(port.VendorID, port.PartID)
	if port.Device != "" {
		title = portTitle(port) + ": " + title
	}
	_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s\nEntry: %s\n%s\n%s", title, formatEntry(resolved), formatSettings(resolved, false), formatJob(db))
	return err
}

// port returns the port that the arguments name or describe.
func (o *showOptions) port(db *params.Database, args []string) (port verbs.Port, err error) {
	if len(args) == 1 {
		if o.linkLayer != "" || o.device != "" {
			return port, errors.New("--link-layer and --device go with a vendor id and a part id, not with a device")
		}
		return findPort(db, args[0])
	}
	port = verbs.Port{Device: o.device, Number: 1}
	if port.VendorID, err = params.ParseID(args[0]); err != nil {
		return port, fmt.Errorf("vendor id: %w", err)
	}
	if port.PartID, err = params.ParseID(args[1]); err != nil {
		return port, fmt.Errorf("part id: %w", err)
	}
	if o.linkLayer != "" {
		if port.LinkLayer, err = params.ParseLinkLayer(o.linkLayer); err != nil {
			return port, fmt.Errorf("--link-layer %q: %w", o.linkLayer, err)
		}
	}
	return port, nil
}
