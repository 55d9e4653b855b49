package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/redlock/redlock/internal/redistest"
)

// A workload is one table. Its rows take turns, a round each, on nodes of its own.
type workload struct {
	name, about string
	columns     []metric // the first is plotted and has its spread shown
	faults      bool     // it disturbs or configures servers, so it needs real ones of its own
	once        bool     // one round, whatever --rounds says
	rows        []row
}

type row struct {
	library, variant string
	round            roundFunc
}

type roundFunc func(context.Context, *scene, library) (sample, error)

func rowsOf(round roundFunc, variant string, libs ...string) (rows []row) {
	for _, lib := range libs {
		rows = append(rows, row{lib, variant, round})
	}
	return rows
}

// A sample is the outcome of one round. Failure is the first of the errors that it counted.
type sample struct {
	figures map[metric]float64
	failure error
}

// A mode says where the nodes come from.
type mode int

const (
	started mode = iota
	given
	embedded
)

// bench is what lasts for the whole run.
type bench struct {
	config
	mode     mode
	about    string // the nodes, for the report
	prefix   string // of every name
	prefixes int
	progress io.Writer
}

func newBench(ctx context.Context, cfg config, progress io.Writer) (*bench, error) {
	b := &bench{config: cfg, prefix: "bench-" + rand.Text()[:6], progress: progress}
	if len(cfg.nodes) > 0 {
		b.mode = given
	}
	s := b.newScene()
	defer s.close()
	c, err := s.cluster(ctx, nodeSpec{})
	if errors.Is(err, redistest.ErrNotInstalled) {
		b.mode = embedded
		b.about = "embedded in this process, since redis-server is not installed: the figures are NOT COMPARABLE with those of real servers"
		return b, nil
	}
	if err != nil {
		return nil, err
	}
	version := c.admins[0].InfoMap(ctx, "server").Item("Server", "redis_version")
	b.about = "Redis " + version + " on loopback, five processes without persistence unless stated"
	if b.mode == given {
		b.about = fmt.Sprintf("the %d given; the first is Redis %q", len(cfg.nodes), version)
	}
	return b, nil
}

// errSkip marks a row that cannot run here, which is reported but is no failure.
var errSkip = errors.New("skipped")

// measure runs the workload's rounds. A row that breaks is left out, and the others go on.
func (b *bench) measure(ctx context.Context, w workload, label string) (table, error) {
	t := table{Name: w.name, About: w.about, Columns: w.columns}
	if w.faults && b.mode != started {
		t.Notes = []string{"skipped: it needs real servers that the harness has started"}
		return t, nil
	}
	rows := slices.DeleteFunc(slices.Clone(w.rows), func(r row) bool {
		return len(b.libraries) > 0 && !slices.Contains(b.libraries, r.library)
	})
	rounds := b.rounds
	if w.once {
		rounds = 1
	}
	s := b.newScene()
	defer s.close()
	defer b.show("")
	samples, errs := make([][]sample, len(rows)), make([]error, len(rows))
	for round := range rounds {
		for turn := range rows {
			i := (turn + round) % len(rows) // A different row goes first each time.
			if errs[i] != nil || ctx.Err() != nil {
				continue
			}
			b.show(fmt.Sprintf("%s, round %d/%d: %s %s", label, round+1, rounds, rows[i].library, rows[i].variant))
			runtime.GC() // No row pays for the garbage of the one before.
			lib, _ := findLibrary(rows[i].library)
			var got sample
			got, errs[i] = rows[i].round(ctx, s, lib)
			samples[i] = append(samples[i], got)
		}
	}

	var broken error
	for i, r := range rows {
		res := result{Library: r.library, Variant: r.variant}
		failure := errs[i]
		if failure == nil {
			res.Figures, failure = summarize(samples[i])
			t.Rows = append(t.Rows, res)
		} else if !errors.Is(failure, errSkip) {
			broken = errors.Join(broken, fmt.Errorf("%s, %s: %w", w.name, res.label(), failure))
		}
		if failure != nil {
			t.Notes = append(t.Notes, fmt.Sprintf("%s: %.160s", res.label(), strings.Join(strings.Fields(failure.Error()), " ")))
		}
	}
	return t, broken
}

// show keeps one line up to date on a terminal, and prints a line a round elsewhere.
func (b *bench) show(text string) {
	if file, ok := b.progress.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			fmt.Fprintf(file, "\r\x1b[K%.79s", text)
			return
		}
	}
	if text != "" {
		fmt.Fprintln(b.progress, text)
	}
}

// A figure sums up one metric over the rounds. Value is the median, but the total of failures.
type figure struct {
	Value float64 `json:"value"`
	Min   float64 `json:"min"`
	Max   float64 `json:"max"`
}

func summarize(samples []sample) (figures map[metric]figure, failure error) {
	series := map[metric][]float64{}
	for _, s := range samples {
		failure = cmp.Or(failure, s.failure)
		for m, v := range s.figures {
			series[m] = append(series[m], v)
		}
	}
	figures = map[metric]figure{}
	for m, values := range series {
		slices.Sort(values)
		n := len(values)
		f := figure{Value: (values[(n-1)/2] + values[n/2]) / 2, Min: values[0], Max: values[n-1]}
		if m == failed {
			f.Value = 0
			for _, v := range values {
				f.Value += v
			}
		}
		figures[m] = f
	}
	return figures, failure
}

// A scene holds the servers of one workload, each started when a row first asks for it.
type scene struct {
	*bench
	cleanup
	started map[any]any
}

func (b *bench) newScene() *scene { return &scene{bench: b, started: map[any]any{}} }

// freshPrefix starts names that no earlier round has used, or left locked.
func (s *scene) freshPrefix() string {
	s.prefixes++
	return s.prefix + "-" + strconv.Itoa(s.prefixes) + ":"
}

// shared returns what start made for key earlier in the scene, or else calls it.
func shared[T any](s *scene, key any, start func() (T, error)) (T, error) {
	if v, ok := s.started[key]; ok {
		return v.(T), nil
	}
	v, err := start()
	if err == nil {
		s.started[key] = v
	}
	return v, err
}

// cleanup is a stack of deferred calls that can be handed to other functions.
type cleanup []func()

func (c *cleanup) add(f func()) { *c = append(*c, f) }

func (c *cleanup) addCloser(closer io.Closer) { c.add(func() { _ = closer.Close() }) }

func (c *cleanup) close() {
	for _, f := range slices.Backward(*c) {
		f()
	}
	*c = nil
}
