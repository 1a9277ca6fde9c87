package scheduler

import "time"

// TimeShutdownWith replaces the real time by which Run's shutdown goes.
func TimeShutdownWith(s *Scheduler, after func(time.Duration) <-chan time.Time) {
	s.engine().Worker.After = after
}
