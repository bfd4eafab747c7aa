package params

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/gobtl/gobtl"
)

const (
	// BuiltIn stands for the built-in database where a file's path would.
	BuiltIn = "built-in"

	// FilesVariable names further site files, separated by colons.
	FilesVariable = "GOBTL_DEVICE_PARAM_FILES"

	siteFile = "gobtl/device-params.ini"
)

// builtIn parses the embedded file once. A test keeps it free of problems.
var builtIn = sync.OnceValue(func() []*entry {
	return parseFile(BuiltIn, gobtl.DeviceParams, nil, newReport(0))
})

// Load reads the built-in database, the site's files, the environment and the
// overrides. Its error joins a [Problem] for each mistake that it found.
func Load(overrides ...Override) (*Database, error) {
	const problemsShown = 20
	l := loader{
		report: newReport(problemsShown),
		db:     &Database{entries: slices.Clone(builtIn()), files: []string{BuiltIn}},
	}
	l.readIfPresent(filepath.Join("/etc", siteFile))
	if dir, err := os.UserConfigDir(); err == nil { // a batch job may have no home
		l.readIfPresent(filepath.Join(dir, siteFile))
	}
	for _, path := range filepath.SplitList(os.Getenv(FilesVariable)) {
		if path = strings.TrimSpace(path); path != "" {
			l.readNamed(path)
		}
	}
	l.readEnvironment()
	l.readOverrides(overrides)

	var errs []error
	for _, problem := range l.problems {
		if problem.Severity == Error {
			errs = append(errs, problem)
		} else {
			l.db.warnings = append(l.db.warnings, problem.Error())
		}
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return l.db, nil
}

// A loader fills a database, in rising order of precedence.
type loader struct {
	*report
	db *Database
}

func (l loader) addFile(path, text string) {
	l.db.files = append(l.db.files, path)
	l.db.entries = append(l.db.entries, parseFile(path, text, builtIn(), l.report)...)
}

func (l loader) readIfPresent(path string) {
	switch text, err := readFile(path); {
	case err == nil:
		l.addFile(path, text)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
	case errors.Is(err, fs.ErrPermission):
		// It may not even exist, as when HOME is another user's.
		l.addf(Warning, place{file: path}, "not read: %v", err)
	default:
		l.addf(Error, place{file: path}, "%v", err)
	}
}

func (l loader) readNamed(path string) {
	text, err := readFile(path)
	if err != nil {
		l.addf(Error, place{file: path}, "%v (named in %s)", err, FilesVariable)
		return
	}
	l.addFile(path, text)
}

func (l loader) readEnvironment() {
	known := []string{FilesVariable}
	for _, key := range table {
		known = append(known, key.Variable())
		if text := unquote(os.Getenv(key.Variable())); text != "" {
			l.override(key, text, key.Variable())
		}
	}
	for _, variable := range os.Environ() {
		if name, text, _ := strings.Cut(variable, "="); text != "" && !slices.Contains(known, name) {
			l.warnOfSlip(name)
		}
	}
}

// warnOfSlip warns of an unknown variable if its name is close to a known one.
func (l loader) warnOfSlip(variable string) {
	name, ours := strings.CutPrefix(strings.ToUpper(variable), envPrefix)
	if !ours || strings.HasPrefix(name, "TEST_") {
		return
	}
	files := strings.ToLower(strings.TrimPrefix(FilesVariable, envPrefix))
	if best, near := nearest(name, append([]string{files}, settingNames...)); near {
		l.addf(Warning, place{}, "unknown variable %s is ignored; did you mean %s?", variable, Key{Name: best}.Variable())
	}
}

func (l loader) readOverrides(overrides []Override) {
	for _, o := range overrides {
		key, ok := findKey(strings.ToLower(o.Key))
		if !ok {
			l.addf(Error, place{}, "unknown setting %.60q; %s", o.Key, suggestKey(o.Key, settingNames))
			continue
		}
		l.override(key, unquote(o.Value), "option "+key.Name)
	}
}

func (l loader) override(key Key, text, origin string) {
	set, err := key.parse(text)
	if err != nil {
		l.addf(Error, place{}, "%s = %.60q: %v", origin, text, err)
		return
	}
	l.db.overrides = append(l.db.overrides, override{assignment{key: key.Name, set: set}, origin})
}
