package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gobtl/gobtl/bench/chart"
	"github.com/gobtl/gobtl/bench/report"
)

func plotCommand() *cobra.Command {
	var output, title string
	var labels []string
	cmd := &cobra.Command{
		Use:   "plot FILE... -o PICTURE",
		Short: "Draw latency or bandwidth against message size",
		Long: `Draw latency or bandwidth against message size, on logarithmic axes.

Each FILE holds the text, CSV or JSON output of btl_* benchmarks, or the output
of OSU's; - is standard input. Each benchmark gets a panel, and each file a line.`,
		Example: `  btl_latency > gobtl.txt; mpirun -n 2 osu_latency > mpi.txt
  gobtl plot gobtl.txt mpi.txt -o latency.svg
  gobtl plot a.json b.json --label "eager RDMA" --label send/receive -o both.png`,
		RunE: func(cmd *cobra.Command, files []string) error {
			format := strings.ToLower(strings.TrimPrefix(filepath.Ext(output), "."))
			switch {
			case len(files) == 0:
				return errors.New("plot needs files of results, as in: gobtl plot latency.txt -o latency.svg")
			case !slices.Contains(chart.Formats, format):
				return fmt.Errorf("plot needs -o with a name that ends in .%s, not %q", strings.Join(chart.Formats, " or ."), output)
			case len(labels) == 0:
				labels = fileLabels(files)
			case len(labels) != len(files):
				return fmt.Errorf("give one --label for each file or none, not %d for %d", len(labels), len(files))
			}
			var series []chart.Series
			for i, file := range files {
				reports, err := readResults(file, cmd.InOrStdin())
				if err != nil {
					return err
				}
				series = append(series, labelReports(labels[i], reports)...)
			}
			var picture bytes.Buffer // so that a failure leaves an earlier picture alone
			if err := chart.Draw(&picture, format, title, series); err != nil {
				return err
			}
			return os.WriteFile(output, picture.Bytes(), 0o666)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "write the picture to `PICTURE`, which ends in .svg or .png")
	cmd.Flags().StringVar(&title, "title", "", "put `TEXT` above the picture")
	cmd.Flags().StringArrayVar(&labels, "label", nil, "call a file's lines `TEXT`; one for each file, in order (default: the file's name)")
	return cmd
}

func readResults(file string, in io.Reader) ([]report.Report, error) {
	if file != "-" {
		f, err := os.Open(file)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		in = f
	}
	reports, err := report.Read(in)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return reports, nil
}

// fileLabels returns the files' bare names, or their paths if two names are the same.
func fileLabels(files []string) []string {
	var names []string
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), filepath.Ext(file))
		if file == "-" {
			name = "standard input"
		}
		if slices.Contains(names, name) {
			return files
		}
		names = append(names, name)
	}
	return names
}

// labelReports numbers the later runs of a benchmark that one file holds several times.
func labelReports(label string, reports []report.Report) []chart.Series {
	var series []chart.Series
	runs := map[string]int{}
	for _, r := range reports {
		s := chart.Series{Label: label, Report: r}
		if runs[r.Title]++; runs[r.Title] > 1 {
			s.Label = fmt.Sprintf("%s (%d)", label, runs[r.Title])
		}
		series = append(series, s)
	}
	return series
}
