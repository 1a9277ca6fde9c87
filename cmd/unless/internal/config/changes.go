package config

import "reflect"

// ChangesFrom returns the names of the kinds that differ from those of an earlier configuration.
func (c *Config) ChangesFrom(earlier *Config) (added, changed, removed []string) {
	for _, name := range c.Kinds() {
		switch before := earlier.kinds[name]; {
		case before == nil:
			added = append(added, name)
		case !c.DeliversAlike(earlier, name) || !before.schedulesAlike(c.kinds[name]):
			changed = append(changed, name)
		}
	}
	for _, name := range earlier.Kinds() {
		if c.kinds[name] == nil {
			removed = append(removed, name)
		}
	}
	return added, changed, removed
}

func (k *kind) schedulesAlike(other *kind) bool {
	return k.settings.defaults() == other.settings.defaults() && reflect.DeepEqual(k.writtenRules, other.writtenRules)
}

// DeliversAlike reports whether both configurations give a kind the same target and limits, or both lack it.
func (c *Config) DeliversAlike(other *Config, name string) bool {
	ours, theirs := c.kinds[name], other.kinds[name]
	if ours == nil || theirs == nil {
		return ours == theirs
	}
	return ours.url == theirs.url && ours.secret == theirs.secret &&
		reflect.DeepEqual(ours.settings.withoutDefaults(), theirs.settings.withoutDefaults())
}
