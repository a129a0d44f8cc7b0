CREATE TABLE jobs (
    id       bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer text NOT NULL,
    due      timestamptz NOT NULL DEFAULT now()
);

-- Each row is one charge. Nothing here forbids two for a job: that is left to
-- the token.
CREATE TABLE dispatches (
    job   bigint NOT NULL REFERENCES jobs,
    node  text NOT NULL,
    token bigint NOT NULL,
    at    timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON dispatches (job);
