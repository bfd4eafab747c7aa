package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/gobtl/gobtl"
	"github.com/gobtl/gobtl/params"
)

func paramsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "params",
		Short: "Show and check the settings in the device database",
		Example: `  gobtl params show 0x02c9 4129
  gobtl params check site.ini`,
		// Without these, a mistyped subcommand prints the help and succeeds.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(paramsShowCommand(), paramsCheckCommand(), paramsDumpCommand(), paramsKeysCommand())
	return cmd
}

func paramsDumpCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "dump",
		Short:   "Print the built-in device database",
		Example: "  gobtl params dump | grep -A5 ConnectX-7",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := io.WriteString(cmd.OutOrStdout(), gobtl.DeviceParams)
			return err
		},
	}
}

func paramsKeysCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "keys",
		Short:   "Describe every key of a site file",
		Example: "  gobtl params keys | grep -A3 ^eager_limit",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if asJSON {
				return printJSON(cmd.OutOrStdout(), params.Keys())
			}
			_, err := io.WriteString(cmd.OutOrStdout(), describeKeys())
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the settings as JSON")
	return cmd
}

func describeKeys() string {
	var b strings.Builder
	b.WriteString("CONDITIONS, which say what an entry applies to\n")
	for _, key := range params.Conditions() {
		fmt.Fprintf(&b, "\n%s\n    %s\n    Takes %s.\n", key.Name, key.Help, key.Valid)
	}
	for _, group := range []struct {
		jobWide bool
		title   string
	}{{false, "SETTINGS OF A DEVICE"}, {true, "SETTINGS OF THE JOB, which of all sections only [default] may set"}} {
		fmt.Fprintf(&b, "\n%s\n", group.title)
		for _, key := range params.Keys() {
			if key.JobWide == group.jobWide {
				fmt.Fprintf(&b, "\n%s (%s)\n    %s\n    Takes %s. Default: %s.\n", key.Name, key.Variable(), key.Help, key.Valid, key.Default)
			}
		}
	}
	return b.String()
}

// loadDatabase loads the settings as a job would, and prints the warnings.
func loadDatabase(cmd *cobra.Command) (*params.Database, error) {
	db, err := params.Load()
	if err != nil {
		return nil, err
	}
	for _, warning := range db.Warnings() {
		printWarning(cmd, warning)
	}
	return db, nil
}

func printWarning(cmd *cobra.Command, warning string) {
	cmd.PrintErrln("gobtl: warning:", warning)
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// formatSettings lays out the settings of a device, or else those of the job, with their origins.
func formatSettings(resolved params.Resolved, jobWide bool) string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	keys := params.Keys()
	for i, value := range resolved.Values() {
		if keys[i].JobWide == jobWide {
			fmt.Fprintf(table, "    %s\t%s\t%s\n", value.Key, value.Text, value.From)
		}
	}
	table.Flush()
	return b.String()
}

// formatJob lays out what all devices share: the job's settings and the files read.
func formatJob(db *params.Database) string {
	return fmt.Sprintf("Whole job\n%s\nFiles read\n    %s\n", formatSettings(db.Job(), true), strings.Join(db.Files(), "\n    "))
}

func formatIDs(vendor, part uint32) string {
	return fmt.Sprintf("vendor_id 0x%04x, vendor_part_id %d", vendor, part)
}

func formatEntry(resolved params.Resolved) string {
	if !resolved.Matched {
		return "none matches, so the defaults apply"
	}
	return "[" + resolved.Entry + "]"
}
