package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

type report struct {
	Command string    `json:"command"`
	Machine string    `json:"machine"`
	Nodes   string    `json:"nodes"`
	Tables  []table   `json:"workloads"`
	Targets []verdict `json:"targets,omitempty"`
}

type table struct {
	Name    string   `json:"name"`
	About   string   `json:"about"`
	Columns []metric `json:"columns"`
	Rows    []result `json:"rows,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

type result struct {
	Library string            `json:"library"`
	Variant string            `json:"variant,omitempty"`
	Figures map[metric]figure `json:"figures"`
}

func (r result) label() string {
	label := r.Library
	if lib, _ := findLibrary(r.Library); lib.single {
		label += " (one server)"
	}
	if r.Variant != "" {
		label += ": " + r.Variant
	}
	return label
}

// label leaves out the library where all rows are ours.
func (t table) label(r result) string {
	if r.Variant != "" && !slices.ContainsFunc(t.Rows, func(r result) bool { return r.Library != ours }) {
		return r.Variant
	}
	return r.label()
}

func machine() string {
	text := fmt.Sprintf("%s, %s/%s, %s", runtime.Version(), runtime.GOOS, runtime.GOARCH, count(runtime.GOMAXPROCS(0), "cores"))
	info, _ := os.ReadFile("/proc/cpuinfo") // Elsewhere the model is left out.
	if model := regexp.MustCompile(`model name\s*: (.+)`).FindSubmatch(info); model != nil {
		text += " of " + string(model[1])
	}
	return text
}

func (r report) printHead(w io.Writer) {
	fmt.Fprintf(w, "- Command: `%s`\n- Machine: %s\n- Nodes: %s\n", r.Command, r.Machine, r.Nodes)
}

func (r report) printJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func (t table) print(w io.Writer) {
	if len(t.Rows)+len(t.Notes) == 0 {
		return
	}
	fmt.Fprintf(w, "\n### %s\n\n%s.\n", t.Name, t.About)
	cells := [][]string{{"row"}}
	for _, m := range t.Columns {
		cells[0] = append(cells[0], string(m))
	}
	for _, r := range t.Rows {
		line := []string{t.label(r)}
		for i, m := range t.Columns {
			f, ok := r.Figures[m]
			cell := number(f.Value)
			if !ok {
				cell = "-"
			} else if i == 0 && f.Max > f.Min && f.Value > 0 {
				cell += fmt.Sprintf(" ±%.0f%%", 50*(f.Max-f.Min)/f.Value)
			}
			line = append(line, cell)
		}
		cells = append(cells, line)
	}
	printMarkdown(w, cells)
	if len(t.Notes) > 0 {
		fmt.Fprintf(w, "\n- %s\n", strings.Join(t.Notes, "\n- "))
	}
}

func printTargets(w io.Writer, verdicts []verdict) {
	if len(verdicts) == 0 {
		return
	}
	fmt.Fprint(w, "\n### Targets\n")
	cells := [][]string{{"target", "result", "must", "aim", "verdict"}}
	for _, v := range verdicts {
		bound := func(b *float64) string {
			switch {
			case b == nil:
				return ""
			case v.AtLeast:
				return "≥ " + number(*b) + v.Unit
			}
			return "≤ " + number(*b) + v.Unit
		}
		cells = append(cells, []string{v.Target, number(v.Result) + v.Unit, bound(v.Must), bound(v.Aim), v.Verdict})
	}
	printMarkdown(w, cells)
}

func printList(w io.Writer, chosen []workload) {
	for _, wl := range chosen {
		fmt.Fprintf(w, "workload  %-20s %s\n", wl.name, wl.about)
	}
	for _, lib := range libraries() {
		fmt.Fprintf(w, "library   %-20s %s\n", lib.name, result{Library: lib.name, Variant: lib.about}.label())
	}
}

// printMarkdown pads the cells, so that the table reads well in a terminal too. The first line is the head.
func printMarkdown(w io.Writer, cells [][]string) {
	if len(cells) < 2 {
		return
	}
	widths, rule := make([]int, len(cells[0])), make([]string, len(cells[0]))
	for i := range widths {
		for _, line := range cells {
			widths[i] = max(widths[i], utf8.RuneCountInString(line[i]))
		}
		rule[i] = strings.Repeat("-", widths[i]-1) + ":"
	}
	rule[0] = strings.Repeat("-", widths[0])
	widths[0] = -widths[0] // aligns left
	fmt.Fprintln(w)
	for _, line := range slices.Insert(cells, 1, rule) {
		for i, cell := range line {
			fmt.Fprintf(w, "| %*s ", widths[i], cell)
		}
		fmt.Fprintln(w, "|")
	}
}

// number shows three significant digits, or all those before the point.
func number(v float64) string {
	if math.Abs(v) < 999.5 {
		rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
		return strconv.FormatFloat(rounded, 'f', -1, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
