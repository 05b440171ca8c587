package timeline

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollprobe/rollprobe/probe/recording"
)

// place is a request's rank by due time. Its index in the recording settles a tie.
type place struct {
	due   time.Duration
	seq   uint64
	index int
}

func (p place) compare(other place) int {
	if p.due != other.due {
		return cmp.Compare(p.due, other.due)
	}
	return cmp.Or(cmp.Compare(p.seq, other.seq), cmp.Compare(p.index, other.index))
}

var lastPlace = place{due: Never}

// EachSent yields the requests that were sent, in the order in which they were due, holding about room at most.
// A recording is nearly in that order, so two passes do. It takes more where requests are over room out of place.
func EachSent(rec *recording.Recording, room int, yield func(*recording.Request)) error {
	s := sorter{rec: rec, room: room, block: max(1, room/32), yield: yield, done: place{due: -1}}
	for s.ceiling != lastPlace {
		floors, err := s.findFloors()
		if err == nil {
			err = s.pass(floors)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

type sorter struct {
	rec         *recording.Recording
	room, block int
	yield       func(*recording.Request)
	// done is the last place yielded. Those from ceiling on are left to the next pass.
	done, ceiling place
	held          []placed
}

type placed struct {
	place
	request *recording.Request
}

// eachLeft visits the requests still to be yielded.
func (s *sorter) eachLeft(visit func(place, recording.Request)) error {
	index := 0
	return s.rec.EachRequest(func(r recording.Request) {
		if at := (place{r.Due, r.Seq, index}); !r.Unsent && at.compare(s.done) > 0 {
			visit(at, r)
		}
		index++
	})
}

// findFloors gives, for each block of the recording, the earliest due time left in it or after it.
func (s *sorter) findFloors() (floors []time.Duration, err error) {
	err = s.eachLeft(func(at place, _ recording.Request) {
		for len(floors) <= at.index/s.block {
			floors = append(floors, Never)
		}
		floors[len(floors)-1] = min(floors[len(floors)-1], at.due)
	})
	for i := len(floors) - 2; i >= 0; i-- {
		floors[i] = min(floors[i], floors[i+1])
	}
	return floors, err
}

func (s *sorter) pass(floors []time.Duration) error {
	s.ceiling = lastPlace
	block := 0
	err := s.eachLeft(func(at place, r recording.Request) {
		if next := at.index / s.block; next > block && next < len(floors) {
			block = next
			s.release(floors[block])
		}
		if at.compare(s.ceiling) >= 0 {
			return
		}
		if s.held = append(s.held, placed{at, new(r)}); len(s.held) > s.room {
			sortByPlace(s.held)
			keep := s.room - s.room/4
			s.ceiling = s.held[keep].place
			s.held = slices.Delete(s.held, keep, len(s.held))
		}
	})
	if err == nil {
		s.release(Never)
	}
	return err
}

// release yields the held requests that were due before a time.
func (s *sorter) release(before time.Duration) {
	ready := 0
	for i := range s.held {
		if s.held[i].due < before {
			s.held[i], s.held[ready] = s.held[ready], s.held[i]
			ready++
		}
	}
	sortByPlace(s.held[:ready])
	for _, p := range s.held[:ready] {
		s.done = p.place
		s.yield(p.request)
	}
	s.held = slices.Delete(s.held, 0, ready)
}

func sortByPlace(held []placed) {
	slices.SortFunc(held, func(a, b placed) int { return a.compare(b.place) })
}
