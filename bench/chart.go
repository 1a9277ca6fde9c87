package main

import (
	"bytes"
	"fmt"
	"math"
	"slices"
)

// latenessChart draws a bar for each system from its median to its p99, on a logarithmic axis.
func latenessChart(r *results) []byte {
	const (
		left, decade, rowHeight, top = 260, 95, 30, 46
		lowest, decades              = 0.1, 4
	)
	x := func(millis float64) float64 { return left + decade*math.Log10(max(millis, lowest)/lowest) }
	var bars bytes.Buffer
	y := top
	for _, c := range contenders() {
		for _, sync := range []syncMode{syncInterval, syncAlways} {
			late := slices.Sorted(slices.Values(r.lateness[cell{latenessP99, sync, c.name}]))
			if len(late) == 0 {
				continue
			}
			p50, p99, colour := percentileMillis(late, 50), percentileMillis(late, 99), "#8a8f98"
			if isUnless(c.name) {
				colour = "#1f6feb"
			}
			fmt.Fprintf(&bars, `<text x="%d" y="%d" text-anchor="end">%s, %s</text>`+"\n", left-10, y+14, c.name, sync)
			if p50 < 0 {
				fmt.Fprintf(&bars, `<text x="%d" y="%d">runs early: %s ms at the median</text>`+"\n", left+6, y+14, number(-p50))
			} else {
				fmt.Fprintf(&bars, `<rect x="%.1f" y="%d" width="%.1f" height="18" rx="3" fill="%s"/>`+"\n", x(p50), y, max(x(p99)-x(p50), 2), colour)
				fmt.Fprintf(&bars, `<text x="%.1f" y="%d">%s to %s</text>`+"\n", x(p99)+6, y+14, number(p50), number(p99))
			}
			y += rowHeight
		}
	}
	var svg bytes.Buffer
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="760" height="%d" font-family="sans-serif" font-size="13" fill="#24292f">`+"\n", y+30)
	svg.WriteString(`<rect width="100%" height="100%" fill="#fff"/>` + "\n")
	svg.WriteString(`<text x="16" y="24" font-weight="bold">Lateness at 1,000 actions a second, from p50 to p99, in ms</text>` + "\n")
	for step := range decades + 1 {
		millis := lowest * math.Pow10(step)
		fmt.Fprintf(&svg, `<path d="M%.1f %dV%d" stroke="#e1e4e8"/><text x="%.1f" y="%d" text-anchor="middle">%s</text>`+"\n",
			x(millis), top-6, y, x(millis), y+16, number(math.Round(millis*10)/10))
	}
	return append(append(svg.Bytes(), bars.Bytes()...), "</svg>\n"...)
}
