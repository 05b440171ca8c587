package timeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// rank orders requests by due time. The index in the recording breaks a tie.
type rank struct {
	due   time.Duration
	seq   uint64
	index int
	// request is set only in the buffer.
	request *recording.Request
}

func (p rank) compare(other rank) int {
	if p.due != other.due {
		return cmp.Compare(p.due, other.due)
	}
	return cmp.Or(cmp.Compare(p.seq, other.seq), cmp.Compare(p.index, other.index))
}

var lastRank = rank{due: Never}

// EachSent yields the sent requests in the order in which they were due, and buffers about limit of them at most.
// A recording is nearly in that order, so it is read twice, or more often if requests are further than limit out of order.
func EachSent(rec *recording.Recording, limit int, yield func(*recording.Request)) error {
	s := sorter{rec: rec, limit: limit, block: max(1, limit/32), yield: yield, done: rank{due: -1}}
	for s.cutoff != lastRank {
		if err := s.pass(); err != nil {
			return err
		}
	}
	return nil
}

type sorter struct {
	rec          *recording.Recording
	limit, block int
	yield        func(*recording.Request)
	// done is the last rank that was yielded. Ranks from cutoff on are left for the next pass.
	done, cutoff rank
	buffer       []rank
}

func (s *sorter) eachRemaining(visit func(rank, recording.Request)) error {
	index := 0
	return s.rec.EachRequest(func(r recording.Request) {
		if at := (rank{due: r.Due, seq: r.Seq, index: index}); !r.Unsent && at.compare(s.done) > 0 {
			visit(at, r)
		}
		index++
	})
}

// earliestByBlock returns, for each block of the recording, the earliest remaining due time in it or in any later block.
func (s *sorter) earliestByBlock() (earliest []time.Duration, err error) {
	err = s.eachRemaining(func(at rank, _ recording.Request) {
		for len(earliest) <= at.index/s.block {
			earliest = append(earliest, Never)
		}
		earliest[len(earliest)-1] = min(earliest[len(earliest)-1], at.due)
	})
	for i := len(earliest) - 2; i >= 0; i-- {
		earliest[i] = min(earliest[i], earliest[i+1])
	}
	return earliest, err
}

func (s *sorter) pass() error {
	earliest, err := s.earliestByBlock()
	if err != nil {
		return err
	}
	s.cutoff = lastRank
	block := 0
	err = s.eachRemaining(func(at rank, r recording.Request) {
		if next := at.index / s.block; next > block && next < len(earliest) {
			block = next
			s.flush(earliest[block])
		}
		if at.compare(s.cutoff) >= 0 {
			return
		}
		if s.buffer = append(s.buffer, rank{at.due, at.seq, at.index, new(r)}); len(s.buffer) > s.limit {
			slices.SortFunc(s.buffer, rank.compare)
			keep := s.limit - s.limit/4
			s.cutoff = s.buffer[keep]
			s.buffer = slices.Delete(s.buffer, keep, len(s.buffer))
		}
	})
	if err == nil {
		s.flush(Never)
	}
	return err
}

// flush yields the buffered requests that were due before a time.
func (s *sorter) flush(before time.Duration) {
	ready := 0
	for i := range s.buffer {
		if s.buffer[i].due < before {
			s.buffer[i], s.buffer[ready] = s.buffer[ready], s.buffer[i]
			ready++
		}
	}
	slices.SortFunc(s.buffer[:ready], rank.compare)
	for _, p := range s.buffer[:ready] {
		s.done = p
		s.yield(p.request)
	}
	s.buffer = slices.Delete(s.buffer, 0, ready)
}
