//! The other direction: reads the transfers to the seller in final blocks, and lists those that
//! match no row.

use alloy_primitives::{Address, B256, U256};
use alloy_sol_types::SolEvent;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::values::{as_any_time, as_digits, as_network, as_time, decimal};
use super::{Books, Database, Page, Statement};
use crate::chain::{BlockTag, Chain, Log, LogFilter};
use crate::config::{Config, Network};
use crate::outage::Outage;
use crate::time::{HOUR, Millis};
use crate::x402::eip3009::Transfer;
use crate::x402::network::Token;

const MAX_SPAN: u64 = 2000;
/// Enough to go from the widest range to a single block. More failures than that are an outage.
const MAX_FAILURES_IN_A_ROW: usize = 7;
/// How far back the first sweep starts, if the ledger has no older payment.
const FIRST_REACH: Millis = HOUR;

const THIS_SWEEP: &str = "(chain_id, asset, recipient) = (?1, ?2, ?3)";

/// The transfers of one token to the seller.
#[derive(Clone, Copy)]
pub struct Inflow<'a> {
    pub network: &'a Network,
    pub token: &'a Token,
    pub recipient: Address,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Progress {
    #[serde(rename(serialize = "network"), serialize_with = "as_network")]
    pub chain_id: u64,
    pub asset: Address,
    pub recipient: Address,
    pub first_block: u64,
    /// Every block from the first up to this one, which is not included, has been read.
    pub next_block: u64,
    pub final_block: Option<u64>,
    #[serde(skip_serializing)]
    span: Option<u64>,
    #[serde(serialize_with = "as_any_time")]
    pub checked_at: Option<Millis>,
    /// What stopped the last run.
    pub problem: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all(serialize = "camelCase"))]
pub struct Unmatched {
    #[serde(skip_serializing)]
    position: u64,
    #[serde(rename(serialize = "network"), serialize_with = "as_network")]
    pub chain_id: u64,
    pub asset: Address,
    pub symbol: String,
    pub sender: Address,
    pub recipient: Address,
    #[serde(serialize_with = "as_digits")]
    pub amount: U256,
    pub decimal_amount: String,
    #[serde(rename(deserialize = "transaction_hash"))]
    pub transaction: B256,
    pub log_index: u64,
    pub block_number: u64,
    #[serde(serialize_with = "as_time")]
    pub found_at: Millis,
}

impl<'a> Inflow<'a> {
    pub fn all(config: &'a Config) -> Vec<Self> {
        let of = |network: &'a Network| {
            network.tokens.iter().map(move |token| Self {
                network,
                token,
                recipient: config.pay_to,
            })
        };
        config.networks.iter().flat_map(of).collect()
    }

    pub fn key(&self) -> (u64, Address, Address) {
        (self.network.chain_id, self.token.address, self.recipient)
    }

    /// A statement whose first three values are the sweep's key.
    fn statement(&self, sql: impl Into<String>, more: Value) -> Statement {
        let mut statement = Statement::new(sql, more);
        statement.values.splice(0..0, Statement::new("", json!(self.key())).values);
        statement
    }

    fn filter(&self, from: u64, to: u64) -> LogFilter {
        let topics = vec![vec![Transfer::SIGNATURE_HASH], vec![], vec![self.recipient.into_word()]];
        LogFilter { address: self.token.address, topics, blocks: from..=to }
    }

    /// Transfers of nothing are left out: anyone can send them, and spammers do.
    fn transfer(&self, log: &Log) -> Option<Value> {
        let Transfer { from, to, value } = log.decode()?;
        let (atomic, whole) = (value.to_string(), decimal(value, self.token.decimals));
        (log.address == self.token.address && to == self.recipient && !value.is_zero())
            .then(|| json!([from, atomic, whole, log.transaction, log.index, log.block_number]))
    }
}

impl<D: Database> Books<D> {
    /// Reads on from where the last run stopped, in at most `calls` ranges of blocks.
    pub async fn sweep(
        &self,
        chain: &impl Chain,
        inflow: Inflow<'_>,
        calls: usize,
        now: Millis,
    ) -> Result<(), Outage> {
        let (mut final_block, mut span) = (None, None);
        let run = async {
            let last = *final_block.insert(chain.block(BlockTag::Finalized).await?.number);
            let progress = self.start_sweep(inflow, last).await?;
            let span = span.insert(progress.span.unwrap_or(MAX_SPAN).max(1));
            let (mut from, mut failures, mut may_widen) = (progress.next_block, 0, true);
            let mut answered = None;

            for calls_left in (0..calls).rev() {
                let to = last.min(from.saturating_add(*span - 1));
                if to < from {
                    break;
                }
                match chain.logs(&inflow.filter(from, to)).await {
                    Ok(logs) => {
                        self.run(record(inflow, &logs, (from, to), now)).await?;
                        answered = Some(*span);
                        if may_widen && to < last {
                            *span = (*span * 2).min(MAX_SPAN);
                        }
                        (from, failures) = (to + 1, 0);
                    }
                    // Nodes cap the range, and each says so in its own words.
                    Err(outage) => {
                        let refused = to - from + 1;
                        *span = answered.filter(|&it| it < refused).unwrap_or((refused / 4).max(1));
                        (failures, may_widen) = (failures + 1, false);
                        if failures == MAX_FAILURES_IN_A_ROW || calls_left == 0 {
                            return Err(outage);
                        }
                    }
                }
            }
            Ok(())
        };
        let result = run.await;

        let sql = format!(
            "UPDATE sweeps SET final_block = coalesce(?4, final_block), span = coalesce(?5, span),
               checked_at = ?6, problem = ?7 WHERE {THIS_SWEEP}"
        );
        let problem = result.as_ref().err().map(|outage| &outage.0);
        let noted = self.run([inflow.statement(sql, json!([final_block, span, now, problem]))]);
        let noted = noted.await;
        result.and(noted.map(drop))
    }

    async fn start_sweep(&self, inflow: Inflow<'_>, final_block: u64) -> Result<Progress, Outage> {
        let reach = FIRST_REACH / inflow.network.node.policy.block_ms.max(1);
        let start = format!(
            "INSERT INTO sweeps (chain_id, asset, recipient, first_block, next_block)
             SELECT ?1, ?2, ?3, block, block FROM (
               SELECT min(?4, coalesce((
                 SELECT block_number FROM payments NOT INDEXED
                 WHERE {THIS_SWEEP} AND block_number IS NOT NULL ORDER BY position LIMIT 1
               ), ?4)) AS block
               WHERE NOT EXISTS (SELECT 1 FROM sweeps WHERE {THIS_SWEEP})
             )"
        );
        let statements = [
            inflow.statement(start, json!([final_block.saturating_sub(reach)])),
            inflow.statement(format!("SELECT * FROM sweeps WHERE {THIS_SWEEP}"), json!([])),
        ];
        self.run(statements).await?.rows()?.pop().ok_or_else(|| Outage::new("the sweep has no row"))
    }

    pub async fn sweeps(&self) -> Result<Vec<Progress>, Outage> {
        self.select(Statement::plain("SELECT * FROM sweeps")).await
    }

    pub async fn unmatched(
        &self,
        limit: usize,
        cursor: Option<u64>,
    ) -> Result<Page<Unmatched>, Outage> {
        let sql = "SELECT * FROM unmatched WHERE position < coalesce(?1, 1 << 62)
            ORDER BY position DESC LIMIT ?2";
        let found = self.select(Statement::new(sql, json!([cursor, limit + 1]))).await?;
        Ok(Page::cut(found, limit, |transfer: &Unmatched| transfer.position))
    }
}

/// Both statements do nothing if another run has read these blocks meanwhile, since their rows may
/// be pruned by now.
fn record(inflow: Inflow, logs: &[Log], (from, to): (u64, u64), now: Millis) -> [Statement; 2] {
    let transfers: Value = logs.iter().filter_map(|log| inflow.transfer(log)).collect();
    let list = format!(
        "INSERT OR IGNORE INTO unmatched (chain_id, asset, recipient, symbol, found_at, sender,
           amount, decimal_amount, transaction_hash, log_index, block_number)
         SELECT ?1, ?2, ?3, ?5, ?6,
           value ->> 0, value ->> 1, value ->> 2, value ->> 3, value ->> 4, value ->> 5
         FROM json_each(?7)
         WHERE ?4 = (SELECT next_block FROM sweeps WHERE {THIS_SWEEP}) AND NOT EXISTS (
           SELECT 1 FROM payments INDEXED BY by_transaction
           WHERE transaction_hash = value ->> 3 AND log_index = value ->> 4 AND chain_id = ?1
             AND state IN ('settled', 'confirming', 'conflicting')
         )"
    );
    let advance =
        format!("UPDATE sweeps SET next_block = ?5 WHERE {THIS_SWEEP} AND next_block = ?4");
    [
        inflow.statement(list, json!([from, inflow.token.symbol, now, transfers.to_string()])),
        inflow.statement(advance, json!([from, to.saturating_add(1)])),
    ]
}
