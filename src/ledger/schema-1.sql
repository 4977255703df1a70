-- One row per signed authorization. Hex is in lower case, and times are Unix milliseconds.
CREATE TABLE payments (
  -- created_at * 1000 and a counter: the table is its own index by time.
  position INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  revision INTEGER NOT NULL,
  created_at INTEGER NOT NULL,
  chain_id INTEGER NOT NULL,
  asset TEXT NOT NULL,
  payer TEXT NOT NULL,
  nonce TEXT NOT NULL,
  recipient TEXT NOT NULL,
  route TEXT NOT NULL,
  method TEXT NOT NULL,
  -- Text, since an amount can pass 64 bits.
  amount TEXT NOT NULL,
  decimal_amount TEXT NOT NULL,
  decimals INTEGER NOT NULL,
  symbol TEXT NOT NULL,
  valid_before INTEGER NOT NULL,
  state TEXT NOT NULL,
  delivery TEXT NOT NULL,
  delivered_at INTEGER,
  transaction_hash TEXT,
  log_index INTEGER,
  block_number INTEGER,
  block_time INTEGER,
  closed_at_block INTEGER,
  refund_transaction TEXT,
  refund_log_index INTEGER,
  refunded_at INTEGER,
  -- It was still confirming when the tallies passed it.
  overdue INTEGER NOT NULL DEFAULT 0,
  -- Null all through the life of a usual sale, which so never writes to that index.
  exception TEXT AS (
    CASE WHEN delivery = 'delivered' AND (state = 'settled' OR state = 'confirming' AND NOT overdue)
    THEN NULL ELSE state || ' ' || delivery END
  )
);

CREATE UNIQUE INDEX one_settled_per_slot ON payments (nonce, payer, asset, chain_id)
WHERE state = 'settled';

CREATE UNIQUE INDEX one_payment_per_refund
ON payments (refund_transaction, refund_log_index, chain_id) WHERE refund_transaction IS NOT NULL;

CREATE INDEX by_payer ON payments (payer, position, route);

CREATE INDEX by_route ON payments (route);

CREATE INDEX by_transaction ON payments (transaction_hash) WHERE transaction_hash IS NOT NULL;

CREATE INDEX by_exception ON payments (exception) WHERE exception IS NOT NULL;

-- The one row of positions: payments before them are in the tallies, and may have been pruned.
CREATE TABLE marks (tallied INTEGER NOT NULL, pruned INTEGER NOT NULL);

INSERT INTO marks VALUES (0, 0);

-- Counts by price and not sums, so that SQL does no arithmetic on money. They outlive pruning.
CREATE TABLE tallies (
  day INTEGER NOT NULL,
  route TEXT NOT NULL,
  chain_id INTEGER NOT NULL,
  asset TEXT NOT NULL,
  symbol TEXT NOT NULL,
  decimals INTEGER NOT NULL,
  amount TEXT NOT NULL,
  state TEXT NOT NULL,
  delivery TEXT NOT NULL,
  count INTEGER NOT NULL,
  PRIMARY KEY (day, route, chain_id, asset, symbol, decimals, amount, state, delivery)
) WITHOUT ROWID;

CREATE TRIGGER tally_late_row AFTER INSERT ON payments
WHEN new.position < (SELECT tallied FROM marks)
BEGIN
  INSERT INTO tallies VALUES (new.created_at / 86400000, new.route, new.chain_id, new.asset,
    new.symbol, new.decimals, new.amount, new.state, new.delivery, 1)
  ON CONFLICT DO UPDATE SET count = count + excluded.count;
END;

CREATE TRIGGER tally_late_change AFTER UPDATE OF state, delivery ON payments
WHEN new.position < (SELECT tallied FROM marks)
  AND (new.state, new.delivery) <> (old.state, old.delivery)
BEGIN
  INSERT INTO tallies VALUES
    (old.created_at / 86400000, old.route, old.chain_id, old.asset,
      old.symbol, old.decimals, old.amount, old.state, old.delivery, -1),
    (new.created_at / 86400000, new.route, new.chain_id, new.asset,
      new.symbol, new.decimals, new.amount, new.state, new.delivery, 1)
  ON CONFLICT DO UPDATE SET count = count + excluded.count;
END;

-- How far the transfers of one token to one recipient have been read.
CREATE TABLE sweeps (
  chain_id INTEGER NOT NULL,
  asset TEXT NOT NULL,
  recipient TEXT NOT NULL,
  first_block INTEGER NOT NULL,
  next_block INTEGER NOT NULL,
  final_block INTEGER,
  -- The number of blocks that the node last answered for.
  span INTEGER,
  checked_at INTEGER,
  problem TEXT,
  PRIMARY KEY (chain_id, asset, recipient)
) WITHOUT ROWID;

-- A sweep that came by later would take the deleted row's transfer for a stranger's.
CREATE TRIGGER sweep_skips_deleted_row AFTER DELETE ON payments WHEN old.state = 'settled'
BEGIN
  INSERT INTO sweeps (chain_id, asset, recipient, first_block, next_block)
  VALUES (old.chain_id, old.asset, old.recipient, old.block_number + 1, old.block_number + 1)
  ON CONFLICT DO UPDATE SET first_block = excluded.first_block, next_block = excluded.next_block
  WHERE next_block < excluded.next_block;
END;

CREATE TABLE unmatched (
  position INTEGER PRIMARY KEY,
  chain_id INTEGER NOT NULL,
  asset TEXT NOT NULL,
  symbol TEXT NOT NULL,
  sender TEXT NOT NULL,
  recipient TEXT NOT NULL,
  amount TEXT NOT NULL,
  decimal_amount TEXT NOT NULL,
  transaction_hash TEXT NOT NULL,
  log_index INTEGER NOT NULL,
  block_number INTEGER NOT NULL,
  found_at INTEGER NOT NULL,
  UNIQUE (transaction_hash, log_index, chain_id)
);
