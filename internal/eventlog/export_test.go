package eventlog

// Cached returns the record of a key as the store remembers it.
func (s *Store) Cached(kind, key string) Record {
	record, _ := s.recall(s.Locate(kind, key), 1)
	record.learnKey(key)
	return record
}
