-- With NOT IN, each write to alerts built a temporary table of the three. Only a list of a route's resolved alerts has
-- this condition, so no other query is drawn to this index.
DROP INDEX alerts_by_route;
CREATE INDEX alerts_by_route ON alerts (route, profile, started_at)
    WHERE state != 'firing' AND state != 'acked' AND state != 'snoozed';

-- Only retention reads this index, so a new alert need not write a page of it.
DROP INDEX alerts_by_start;
CREATE INDEX alerts_by_start ON alerts (started_at) WHERE resolved_at IS NOT NULL;
