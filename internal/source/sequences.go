package source

import (
	"cmp"
	"slices"
)

// maxRuns bounds the stored size of a set of sequences.
const maxRuns = 500

// sequences is a set of a stream's sequences, as runs from a first to a last one, in order.
type sequences [][2]uint64

func (s sequences) count() (total uint64) {
	for _, run := range s {
		total += run[1] - run[0] + 1
	}
	return total
}

// after returns the first few sequences that are greater than seq.
func (s sequences) after(seq uint64, most int) (found []uint64) {
	for _, run := range s {
		for next := max(run[0], seq+1); next <= run[1]; next++ {
			if len(found) == most {
				return found
			}
			found = append(found, next)
		}
	}
	return found
}

// without returns the set less the sequences from first to last.
func (s sequences) without(first, last uint64) (left sequences) {
	for _, run := range s {
		if run[0] < first {
			left = append(left, [2]uint64{run[0], min(run[1], first-1)})
		}
		if run[1] > last {
			left = append(left, [2]uint64{max(run[0], last+1), run[1]})
		}
	}
	return left
}

// with returns the set and more sequences. To stay within its bound, it may take in those between the closest runs too.
func (s sequences) with(more []uint64) sequences {
	runs := slices.Clone(s)
	for _, seq := range more {
		runs = append(runs, [2]uint64{seq, seq})
	}
	slices.SortFunc(runs, func(a, b [2]uint64) int { return cmp.Compare(a[0], b[0]) })
	for widest := uint64(1); ; widest *= 2 {
		runs = runs.joined(widest)
		if len(runs) <= maxRuns {
			return runs
		}
	}
}

// joined makes one of the runs that are at most a distance apart.
func (s sequences) joined(distance uint64) (runs sequences) {
	for _, run := range s {
		if last := len(runs) - 1; last >= 0 && run[0] <= runs[last][1]+distance {
			runs[last][1] = max(runs[last][1], run[1])
		} else {
			runs = append(runs, run)
		}
	}
	return runs
}
