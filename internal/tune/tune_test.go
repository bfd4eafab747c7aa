package tune

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/devices"
	"github.com/gobtl/gobtl/params"
	"github.com/gobtl/gobtl/verbs"
)

var (
	shm     = verbs.Port{Device: "shm", Number: 1, VendorID: verbs.VendorSHM}
	adapter = verbs.Port{Device: "mlx5_0", Number: 1, VendorID: 0x02c9, PartID: 4115, LinkLayer: verbs.InfiniBand, ActiveMTU: 2048}
)

// load reads the built-in database and the given site file, if any.
func load(t *testing.T, path string) *params.Database {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	t.Setenv(params.FilesVariable, path)
	db, err := params.Load()
	require.NoError(t, err)
	return db
}

// A truth is the real speed of a probe under some settings.
type truth func(c changes, probe int) float64

// simulate searches on a machine whose speed jumps threefold, at times between
// two runs of a probe, whose runs vary by 5%, and which favours the second run.
func simulate(t *testing.T, effort Effort, knobs []knob, seed uint64, speed truth) outcome {
	random := rand.New(rand.NewPCG(seed, 0))
	drift := 1.0
	run := func(c changes, probe int) float64 {
		if random.Float64() < 0.05 {
			drift = 3 / drift
		}
		return speed(c, probe) * drift * math.Exp(0.05*random.NormFloat64())
	}
	s := search{rule: effort.rule, knobs: knobs, observer: Observer{func(int, int) {}, func(string) {}}}
	s.round = func(incumbent, candidate changes, number int) (ratios []ratio, _ error) {
		bias := []float64{1.05, 1 / 1.05}[number%2]
		for i := range probes {
			ratios = append(ratios, ratio(bias*run(candidate, i)/run(incumbent, i)))
		}
		return ratios, nil
	}
	found, err := s.run()
	require.NoError(t, err)
	return found
}

// effects makes eager_limit = 32K change the speed of some probes.
func effects(byProbe map[int]float64) truth {
	return func(c changes, probe int) float64 {
		if factor, ok := byProbe[probe]; ok && c["eager_limit"] == "32K" {
			return factor
		}
		return 1
	}
}

func TestDecisionsUnderNoise(t *testing.T) {
	const seeds = 100
	knobs := knobsFor(load(t, ""), adapter)
	for _, c := range []struct {
		name        string
		effort      Effort
		speed       truth
		least, most int // times that the change is made
	}{
		{"noise", Thorough, effects(nil), 0, 0},
		{"noise, quick", Quick, effects(nil), 0, 0},
		{"gain", Thorough, effects(map[int]float64{8: 1.25, 9: 1.25}), 90, seeds},
		{"gain in one probe", Thorough, effects(map[int]float64{8: 1.5}), 85, seeds},
		{"large gain, quick", Quick, effects(map[int]float64{8: 2, 9: 2}), 70, seeds},
		{"gain at a cost", Thorough, effects(map[int]float64{8: 2, 9: 2, 0: 0.85}), 0, 0},
		{"gain at a large cost, quick", Quick, effects(map[int]float64{8: 2, 9: 2, 0: 0.6}), 0, 0},
	} {
		made := 0
		for seed := range uint64(seeds) {
			if found := simulate(t, c.effort, knobs, seed, c.speed); len(found.changes) > 0 {
				assert.Equal(t, changes{"eager_limit": "32K"}, found.changes, "%s, seed %d", c.name, seed)
				made++
			}
		}
		t.Logf("%s: changed in %d of %d", c.name, made, seeds)
		assert.True(t, c.least <= made && made <= c.most, "%s: changed in %d of %d", c.name, made, seeds)
	}
}

func TestSmallLossesThatAddUpFailTheConfirmation(t *testing.T) {
	s := search{rule: Thorough.rule, knobs: knobsFor(load(t, ""), shm), observer: Observer{func(int, int) {}, func(string) {}}}
	steps := func(c changes) (n float64) {
		for key, value := range (changes{"eager_limit": "128K", keyRingSize: "4M"}) {
			if c[key] == value {
				n++
			}
		}
		return n
	}
	s.round = func(incumbent, candidate changes, _ int) (ratios []ratio, _ error) {
		for i := range probes {
			factor := 1.2
			if i == 0 {
				factor = 0.96
			}
			ratios = append(ratios, ratio(math.Pow(factor, steps(candidate)-steps(incumbent))))
		}
		return ratios, nil
	}
	found, err := s.run()
	require.NoError(t, err)
	assert.Empty(t, found.changes)
	assert.Contains(t, found.summary, "worse in 8 B latency at 0.92x")
}

func TestWinsNeeded(t *testing.T) {
	assert.Equal(t, 7, winsNeeded(7, 0.008))   // 1 in 128
	assert.Equal(t, 17, winsNeeded(21, 0.004)) // 7547 in 2^21
	assert.Equal(t, 4, winsNeeded(3, 0.01))    // out of reach
}

func TestVariablesAreLeftAlone(t *testing.T) {
	t.Setenv("GOBTL_EAGER_LIMIT", "8K")
	t.Setenv("GOBTL_MTU", "4096") // above the port's
	knobs := knobsFor(load(t, ""), adapter)
	found := simulate(t, Thorough, knobs, 1, effects(map[int]float64{8: 3, 9: 3}))
	assert.Empty(t, found.changes)
	text := siteFile(adapter, adapter, knobs, found)
	assert.Contains(t, text, "# left alone, since GOBTL_EAGER_LIMIT sets it\n# eager_limit = 8K\n")
	assert.Contains(t, text, "GOBTL_MTU sets it")
}

func write(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "site.ini")
	require.NoError(t, Output{Path: path}.Write(text))
	require.Empty(t, params.Check(path), text)
	return path
}

func TestEveryValueTriedTakesEffectFromTheFile(t *testing.T) {
	t.Setenv("GOBTL_DEVICES", "shm,tcp,model:*")
	candidates, err := devices.Survey(load(t, ""))
	require.NoError(t, err)
	for _, candidate := range append(candidates, devices.Candidate{Port: adapter}) {
		port := candidate.Port
		knobs := knobsFor(load(t, ""), port)
		write(t, siteFile(port, port, knobs, outcome{}))
		for i, k := range knobs {
			for _, value := range k.Others {
				path := write(t, siteFile(port, port, knobs, outcome{changes: changes{k.Key: value}}))
				after := knobsFor(load(t, path), port)
				for j := range knobs {
					if j != i {
						assert.Equal(t, knobs[j].Value, after[j].Value)
					}
				}
				assert.Equal(t, value, after[i].Text, "%s on %s", k.Key, port)

				// Tuning again over that file loses nothing.
				again := write(t, siteFile(port, port, after, outcome{}))
				assert.Equal(t, value, knobsFor(load(t, again), port)[i].Text)
			}
		}
	}
}

func TestAModelsFileLeavesRealAdaptersAlone(t *testing.T) {
	model := adapter
	model.Device = "model:mlx5"
	before := load(t, "")
	path := write(t, siteFile(model, model, knobsFor(before, model), outcome{changes: changes{"eager_limit": "32K"}}))
	assert.Equal(t, before.For(adapter).Settings, load(t, path).For(adapter).Settings)
}

func TestOutput(t *testing.T) {
	dir := t.TempDir()
	o := Output{Path: filepath.Join(dir, "site.ini")}
	require.NoError(t, o.Check())
	require.NoError(t, o.Write("first text"))
	assert.ErrorContains(t, o.Check(), "--force")
	assert.ErrorIs(t, o.Write("second"), os.ErrExist)

	o.Force = true
	require.NoError(t, o.Check())
	require.NoError(t, o.Write("third"))
	text, err := os.ReadFile(o.Path)
	require.NoError(t, err)
	assert.Equal(t, "third", string(text))

	assert.ErrorContains(t, Output{Path: dir, Force: true}.Check(), "is a folder")
	assert.ErrorIs(t, Output{Path: filepath.Join(dir, "missing", "site.ini")}.Check(), os.ErrNotExist)
}
