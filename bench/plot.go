package main

import (
	"errors"
	"image/color"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

const plotWidth = 24 * vg.Centimeter

// writePlots draws each table's first column as bars, and the distinct workloads together as lines.
func writePlots(dir string, tables []table) error {
	err := plotScaling(filepath.Join(dir, "distinct.svg"), tables)
	for _, t := range tables {
		if len(t.Rows) > 1 {
			err = errors.Join(err, plotBars(filepath.Join(dir, strings.ReplaceAll(t.Name, "/", "-")+".svg"), t))
		}
	}
	return err
}

// mono has the same widths in whatever font a viewer puts in its place, so that labels do not collide.
func mono() font.Font { return font.Font{Typeface: "Liberation", Variant: "Mono", Size: 9} }

func newPlot(title, x string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.Title.Padding, p.X.Label.Text, p.Legend.Padding = "\n"+title, 8, x, 3
	for _, style := range []*draw.TextStyle{
		&p.Title.TextStyle, &p.Legend.TextStyle, &p.X.Label.TextStyle, &p.Y.Label.TextStyle, &p.X.Tick.Label, &p.Y.Tick.Label,
	} {
		style.Font = mono()
	}
	return p
}

func colorOf(library string) color.Color {
	if strings.HasPrefix(library, ours) {
		return color.RGBA{R: 200, G: 40, B: 40, A: 255}
	}
	return color.Gray{Y: 160}
}

func plotBars(path string, t table) error {
	m := t.Columns[0]
	p := newPlot(t.Name+"\n"+strings.ReplaceAll(t.About, "; ", ";\n"), string(m))
	var names []string
	var values plotter.XYLabels
	for i, r := range slices.Backward(t.Rows) {
		f, ok := r.Figures[m]
		y, text := float64(len(t.Rows)-1-i), number(f.Value)
		if !ok {
			text = "none"
		}
		bar, err := plotter.NewBarChart(plotter.Values{f.Value}, 13)
		if err != nil {
			return err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Width = true, y, colorOf(r.Library), 0
		spread, err := plotter.NewLine(plotter.XYs{{X: f.Min, Y: y}, {X: f.Max, Y: y}})
		if err != nil {
			return err
		}
		p.Add(bar, spread)
		names = append(names, t.label(r))
		values.XYs, values.Labels = append(values.XYs, plotter.XY{X: f.Max, Y: y}), append(values.Labels, text)
	}
	labels, err := plotter.NewLabels(values)
	if err != nil {
		return err
	}
	for i := range labels.TextStyle {
		labels.TextStyle[i].Font = mono()
	}
	labels.Offset = vg.Point{X: 4, Y: -3}
	p.Add(labels)
	p.NominalY(names...)
	p.X.Min, p.X.Max, p.X.Tick.Marker = 0, math.Max(1.1*p.X.Max, 1), plot.TickerFunc(plainTicks)
	p.Y.Min, p.Y.Max = -0.5, float64(len(names))-0.5
	return p.Save(plotWidth, vg.Length(70+20*len(names)), path)
}

func plainTicks(lo, hi float64) []plot.Tick {
	ticks := plot.DefaultTicks{}.Ticks(lo, hi)
	for i, tick := range ticks {
		if !tick.IsMinor() {
			ticks[i].Label = number(tick.Value)
		}
	}
	return ticks
}

func plotScaling(path string, tables []table) error {
	var workers, rates plot.ConstantTicks
	series := map[string]plotter.XYs{}
	for _, t := range tables {
		if n, err := strconv.ParseFloat(strings.TrimPrefix(t.Name, "distinct/"), 64); err == nil {
			workers = append(workers, plot.Tick{Value: n, Label: number(n)})
			for _, r := range t.Rows {
				if v := r.Figures[rate].Value; v > 0 {
					series[r.Library] = append(series[r.Library], plotter.XY{X: n, Y: v})
				}
			}
		}
	}
	if len(workers) < 2 || len(series) == 0 {
		return nil
	}
	for v := 1.0; v < 1e8; v *= 10 {
		rates = append(rates, plot.Tick{Value: v, Label: number(v)}, plot.Tick{Value: 3 * v, Label: number(3 * v)})
	}
	p := newPlot("Acquire and release on distinct names", "workers")
	p.Y.Label.Text = string(rate)
	p.X.Scale, p.Y.Scale, p.X.Tick.Marker, p.Y.Tick.Marker = plot.LogScale{}, plot.LogScale{}, workers, rates
	p.Add(plotter.NewGrid())
	peers := []color.Color{plotutil.DarkColors[1], plotutil.DarkColors[2], plotutil.DarkColors[3], color.Black, plotutil.DarkColors[4]}
	for i, lib := range libraries() {
		if series[lib.name] == nil {
			continue
		}
		line, points, err := plotter.NewLinePoints(series[lib.name])
		if err != nil {
			return err
		}
		line.Color, line.Width, points.Shape = peers[i%len(peers)], 1.5, plotutil.Shape(i)
		if strings.HasPrefix(lib.name, ours) {
			line.Color, line.Width, points.Shape = colorOf(ours), 2.5, draw.CircleGlyph{}
		}
		if lib.single {
			line.Dashes = plotutil.Dashes(1)
		}
		points.Color = line.Color
		p.Add(line, points)
		p.Legend.Add(result{Library: lib.name}.label(), line, points)
	}
	p.X.Max *= math.Pow(p.X.Max/p.X.Min, 0.65) // room for the legend
	p.Y.Min, p.Y.Max, p.Legend.Top = p.Y.Min/1.3, p.Y.Max*1.3, true
	return p.Save(plotWidth, 13*vg.Centimeter, path)
}
