package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gobtl/gobtl/internal/devices"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/devinfo"
)

func infoCommand() *cobra.Command {
	var (
		asJSON bool
		saved  string
	)
	cmd := &cobra.Command{
		Use:   "info",
		Short: "Show every port, whether gobtl can use it, and its settings",
		Long: `Show every port of this host, whether gobtl can use it, and each setting with its origin.

With --devinfo, show the ports in saved output of ibv_devinfo instead. The text
may be pasted from a ticket or a mail. Data rates need "ibv_devinfo -v".`,
		Example: `  gobtl info
  gobtl info --devinfo ticket.txt --json
  ssh node1 ibv_devinfo -v | GOBTL_DEVICE_PARAM_FILES=site.ini gobtl info --devinfo -`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 {
				return fmt.Errorf(`unexpected argument %q; give a file with --devinfo, or a device to "gobtl params show"`, args[0])
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			db, err := loadDatabase(cmd)
			if err != nil {
				return err
			}
			var ports []portInfo
			if cmd.Flags().Changed("devinfo") {
				ports, err = savedPorts(db, saved, cmd.InOrStdin())
			} else {
				ports, err = livePorts(db)
			}
			if err != nil {
				return err
			}
			warnOfUnknownAdapters(cmd, db, ports)
			if asJSON {
				return printJSON(cmd.OutOrStdout(), ports)
			}
			_, err = io.WriteString(cmd.OutOrStdout(), formatPorts(ports)+formatJob(db))
			return err
		},
	}
	cmd.Flags().StringVar(&saved, "devinfo", "", "read saved ibv_devinfo output from `FILE`, or - for standard input")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// A portInfo is a judged port, of which saved text may tell only a part.
type portInfo struct {
	devices.Candidate
	host               string
	hasVendor, hasPart bool
	doubt              string // what is missing to tell whether it is usable
}

// identified reports whether the port has the ids that its settings depend on.
func (p portInfo) identified() bool { return p.hasVendor && p.hasPart }

func livePorts(db *params.Database) ([]portInfo, error) {
	candidates, err := devices.Survey(db)
	ports := make([]portInfo, len(candidates))
	for i, c := range candidates {
		queried := c.Port.Number > 0 || c.Port.VendorID != 0 // or else only the kernel knows its name
		ports[i] = portInfo{Candidate: c, hasVendor: queried, hasPart: queried}
	}
	return ports, err
}

func savedPorts(db *params.Database, path string, in io.Reader) ([]portInfo, error) {
	switch path {
	case "":
		return nil, errors.New("--devinfo needs a file, or - for standard input")
	case "-":
		path = "standard input"
	default:
		f, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		in = f
	}
	text, err := params.ReadText(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	found, err := devinfo.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	ports := make([]portInfo, len(found))
	for i, port := range found {
		ports[i] = judgeSaved(db, port)
	}
	return ports, nil
}

func judgeSaved(db *params.Database, port devinfo.Port) portInfo {
	p := portInfo{host: port.Host, hasVendor: port.HasVendor, hasPart: port.HasPart}
	judged := port.Port
	switch {
	case !p.identified():
		judged.VendorID, judged.PartID = 0, 0 // half a pair must not match another part's entry
		p.doubt = "the text does not give the adapter's ids"
	case port.State == "":
		p.doubt = "the text does not give the port's state"
	}
	p.Candidate = devices.Judge(db, judged)
	p.Port = port.Port
	return p
}

// warnOfUnknownAdapters warns once for each pair of ids.
func warnOfUnknownAdapters(cmd *cobra.Command, db *params.Database, ports []portInfo) {
	warned := make(map[[2]uint32]bool)
	for _, p := range ports {
		ids := [2]uint32{p.Port.VendorID, p.Port.PartID}
		if p.identified() && !p.Settings.Matched && !warned[ids] {
			warned[ids] = true
			printWarning(cmd, db.UnknownAdapter(p.Port))
		}
	}
}

// findPort returns the port of this host that has a name.
func findPort(db *params.Database, name string) (verbs.Port, error) {
	if verbs.IsModel(name) { // a model is listed only when asked for
		var err error
		if db, err = params.Load(params.Override{Key: "devices", Value: "model:*"}); err != nil {
			return verbs.Port{}, err
		}
	}
	ports, err := livePorts(db)
	if err != nil {
		return verbs.Port{}, err
	}
	var names []string
	for _, p := range ports {
		switch {
		case p.Port.String() != strings.TrimSuffix(name, ":1"):
			names = append(names, p.Port.String())
		case !p.identified():
			return verbs.Port{}, fmt.Errorf("%s: %s", name, p.Unusable)
		default:
			return p.Port, nil
		}
	}
	return verbs.Port{}, fmt.Errorf("no device %q here; name one of %s, or give a vendor id and a part id", name, strings.Join(names, ", "))
}
