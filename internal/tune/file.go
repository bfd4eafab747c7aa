package tune

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

// siteFile is one entry for the port's kind of device, with what was seen of each knob.
func siteFile(port, far verbs.Port, knobs []knob, found outcome) string {
	var text strings.Builder
	comment := func(format string, args ...any) { fmt.Fprintf(&text, "# "+format+"\n", args...) }
	comment("Written by gobtl tune on %s, from %s to %s.", time.Now().Format(time.DateOnly), port, far)
	comment("Name it in %s, or install it as /etc/gobtl/device-params.ini.", params.FilesVariable)
	comment("%s", found.summary)
	if port.VendorID != far.VendorID || port.PartID != far.PartID {
		comment("The other end is another kind of device, which was measured with the same changes but has no entry here.")
	}
	text.WriteString("\n" + params.EntryHeader(port))
	if verbs.IsModel(port.Device) {
		comment("This is a model of an adapter, and the next line keeps its values from real ones.")
		fmt.Fprintf(&text, "device = %s\n", port.Device)
	} else if verbs.IsAdapter(port.VendorID) && port.LinkLayer != "" {
		fmt.Fprintf(&text, "link_layer = %s\n", port.LinkLayer)
	}
	for _, k := range knobs {
		text.WriteString("\n")
		for _, remark := range found.remarks[k.Key] {
			comment("%s", remark)
		}
		if value, changed := found.changes[k.Key]; changed {
			fmt.Fprintf(&text, "%s = %s  # was %s\n", k.Key, value, k.Text)
		} else if k.fromSite() {
			fmt.Fprintf(&text, "%s = %s  # kept from %q\n", k.Key, k.Text, k.From)
		} else {
			comment("%s = %s", k.Key, k.Text)
		}
	}
	return text.String()
}

// An Output is where a site file goes.
type Output struct {
	Path  string
	Force bool // an existing file may be replaced
}

// Check returns the error that Write would, as far as that can be known without writing.
func (o Output) Check() error {
	if info, err := os.Stat(o.Path); err == nil && info.IsDir() {
		return fmt.Errorf("%s is a folder; name a file", o.Path)
	}
	_, err := os.Lstat(o.Path)
	switch {
	case err == nil && !o.Force:
		return fmt.Errorf("%s exists; name another file, or give --force to replace it", o.Path)
	case err == nil:
		err = unix.Access(o.Path, unix.W_OK)
	case errors.Is(err, fs.ErrNotExist):
		err = unix.Access(filepath.Dir(o.Path), unix.W_OK)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", o.Path, err)
	}
	return nil
}

// Write writes the file. Unless forced, it fails if one has appeared since Check.
func (o Output) Write(text string) error {
	existing := os.O_EXCL
	if o.Force {
		existing = os.O_TRUNC
	}
	file, err := os.OpenFile(o.Path, os.O_WRONLY|os.O_CREATE|existing, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}
