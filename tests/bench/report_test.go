//go:build bench

package bench

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"io"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"
)

// What -publish writes.
const (
	page      = "../../docs/benchmarks.md"
	pageChart = "../../docs/images/benchmarks.svg"
)

// report prints the tables and writes them and the chart. It also returns an
// error for each target that this run missed.
func report(out io.Writer) error {
	comparison, missed := comparisonTable()
	var text strings.Builder
	writeTable(&text, "Results", comparison)
	writeTable(&text, "Commands and HTTP endpoints", commandTable())
	writeTable(&text, "Every figure, by phase", detailTable())
	tables := strings.TrimSpace(text.String()) + "\n"
	fmt.Fprint(out, tables)
	err := errors.Join(missed, recorded.unsaved,
		os.WriteFile(filepath.Join(*outDir, "figures.md"), []byte(tables), 0o644),
		os.WriteFile(filepath.Join(*outDir, "figures.svg"), []byte(chart()), 0o644))
	if *publish {
		return errors.Join(err, writePage(tables))
	}
	return err
}

// writePage replaces what stands between the page's two marks.
func writePage(tables string) error {
	const begin, end = "<!-- begin figures -->\n", "<!-- end figures -->\n"
	old, err := os.ReadFile(page)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(old), begin)
	_, after, found := strings.Cut(rest, end)
	if !found {
		return fmt.Errorf("%s needs the lines %q and %q", page, begin, end)
	}
	return errors.Join(
		os.WriteFile(page, []byte(before+begin+"\n"+tables+"\n"+end+after), 0o644),
		os.WriteFile(pageChart, []byte(chart()), 0o644))
}

// writeTable writes Markdown that also reads well as it is. The first line is
// the header.
func writeTable(out io.Writer, title string, lines [][]string) {
	if len(lines) == 1 {
		return
	}
	fmt.Fprintf(out, "## %s\n\n", title)
	aligned := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	for i, cells := range lines {
		fmt.Fprintf(aligned, "| %s\t|\n", strings.Join(cells, "\t| "))
		if i == 0 {
			fmt.Fprintf(aligned, "%s|\n", strings.Repeat("| ---\t", len(cells)))
		}
	}
	aligned.Flush()
	fmt.Fprintln(out)
}

func ratioOf(a, b *figure) string {
	if a == nil || b == nil {
		return ""
	}
	return fmt.Sprintf("%.2f×", a.median()/b.median())
}

func comparisonTable() (lines [][]string, missed error) {
	lines = [][]string{{"Measured from outside", "Picket", "Freeze survived", "Compared with", "Its figure", "Freeze survived", "Ratio", "Target", "Verdict"}}
	for _, r := range table {
		ours, theirs := find(r.ours), find(r.theirs)
		if ours == nil {
			lines = append(lines, []string{r.title, "", "", r.peer, theirs.String(), "", "", "", verdictUnknown})
			continue
		}
		target, verdict := r.judge(ours, theirs)
		if verdict == verdictMissed && (ours.fresh || theirs != nil && theirs.fresh) {
			missed = errors.Join(missed, fmt.Errorf("missed: %s is %v, and the target is %s", r.title, ours, target))
		}
		lines = append(lines, []string{
			r.title, ours.String(), cmp.Or(find(r.freeze), survivedBy(r.ours)).brief(), r.peer, theirs.String(), survivedBy(r.theirs).brief(),
			ratioOf(theirs, ours), target, verdict,
		})
	}
	return lines, missed
}

// request returns what was asked, if the figure is the time of a command.
func (f *figure) request() (string, bool) {
	size, request, _ := strings.Cut(f.Name, " ")
	return request, size == smallCluster || size == largeCluster
}

func commandTable() [][]string {
	lines := [][]string{{"Request", "3 voters, 1 service", "32 voters, 1,000 services", "Growth"}}
	listed := map[string]bool{}
	for _, f := range recorded.figures {
		if request, ok := f.request(); ok && !listed[request] {
			listed[request] = true
			small, large := find(smallCluster+" "+request), find(largeCluster+" "+request)
			lines = append(lines, []string{"`" + request + "`", small.String(), large.String(), ratioOf(large, small)})
		}
	}
	return lines
}

// detailTable lists every figure but the commands', each above its phases.
func detailTable() [][]string {
	lines := [][]string{{"Figure", "Phase", "Median (least to most)", "Runs"}}
	for _, f := range recorded.figures {
		if _, command := f.request(); command || strings.Contains(f.Name, ": ") {
			continue
		}
		lines = append(lines, []string{f.Name, "", f.String(), fmt.Sprint(len(f.Values))})
		for _, part := range recorded.figures {
			if name, ok := strings.CutPrefix(part.Name, f.Name+": "); ok {
				lines = append(lines, []string{"", name, part.String(), ""})
			}
		}
	}
	return lines
}

// chart draws the headline rows, each to a scale of its own. It has no
// background, and its colours are mid-tones that show on white and on black.
func chart() string {
	const (
		width, barsAt, longestBar, rowHeight = 760, 250, 290, 54
		grey, blue                           = "#737d88", "#2f7de1"
	)
	var body strings.Builder
	y := 8
	for _, r := range table {
		ours, theirs := find(r.ours), find(r.theirs)
		if !r.headline || ours == nil || theirs == nil {
			continue
		}
		fmt.Fprintf(&body, "<text x=\"%d\" y=\"%d\" text-anchor=\"end\" font-weight=\"600\">%s</text>\n", barsAt-12, y+24, html.EscapeString(r.title))
		bar := func(top int, f *figure, who, colour string) {
			length := max(1, longestBar*f.median()/max(ours.median(), theirs.median()))
			fmt.Fprintf(&body, "<rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"17\" rx=\"2\" fill=\"%s\"/>\n", barsAt, top, length, colour)
			fmt.Fprintf(&body, "<text x=\"%.1f\" y=\"%d\" fill=\"%s\"><tspan font-weight=\"600\">%s</tspan> %s</text>\n",
				barsAt+length+8, top+13, colour, f.brief(), html.EscapeString(who))
		}
		bar(y, ours, "Picket", blue)
		bar(y+21, theirs, r.peer, grey)
		y += rowHeight
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="system-ui, sans-serif" font-size="13" fill="%[3]s">
<title>Picket beside Pacemaker, keepalived and Patroni</title>
%[4]s<text x="%[5]d" y="%[6]d" font-size="12">Medians; shorter is better. Each pair has its own scale. The BMC is emulated.</text>
</svg>
`, width, y+20, grey, body.String(), barsAt, y+10)
}
