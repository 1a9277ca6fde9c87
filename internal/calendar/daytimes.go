package calendar

import "sort"

// dayTimes is the rising times of one day, in seconds from its midnight: each of offsets after each of starts.
// That form keeps it small even if it has every second.
type dayTimes struct{ starts, offsets []int32 }

var noOffset = []int32{0}

func (d dayTimes) len() int { return len(d.starts) * len(d.offsets) }

func (d dayTimes) at(i int) int64 {
	return int64(d.starts[i/len(d.offsets)] + d.offsets[i%len(d.offsets)])
}

// before counts the times that are earlier than a second, which need not lie in the day.
func (d dayTimes) before(second int64) int {
	return sort.Search(d.len(), func(i int) bool { return d.at(i) >= second })
}

// sums gives each of starts plus each value of a set, in which bit i stands for i units.
func sums(starts []int32, set uint64, unit int32) (all []int32) {
	for _, start := range starts {
		for i := range int32(60) {
			if set>>i&1 == 1 {
				all = append(all, start+i*unit)
			}
		}
	}
	return all
}

// floorDiv and floorMod round down, also before 1970.
func floorDiv(a, b int64) int64 { return (a - floorMod(a, b)) / b }

func floorMod(a, b int64) int64 {
	rest := a % b
	if rest < 0 {
		return rest + b
	}
	return rest
}
