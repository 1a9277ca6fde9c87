package broker

// Handles returns the namespace's open streams and buckets.
func (s *Namespace) Handles() Handles { return s.handles }
