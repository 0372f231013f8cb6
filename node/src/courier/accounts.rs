//! What has become of an archive's rows, table by table. The source counts them, and the history keeps the sums.

use ferry_pipeline::Account;

use super::reading::Reading;
use super::{Courier, Errand};
use crate::Result;
use crate::report::{TableAccount, count};

/// The last of these is shared by all further tables.
const MAX_ACCOUNTS: usize = 200;
const OTHERS: &str = "(other tables)";

impl Courier {
    /// After each call to the source. What was read counts only once it is spooled.
    pub(super) fn take_accounts(&mut self, reading: &mut Reading) -> Result<()> {
        let (Some(shedding), Some((_, source))) = (&mut reading.shedding, &mut self.source) else { return Ok(()) };
        let mut settled = Vec::new();
        for account in source.take_accounts() {
            let Account { read, rejected, .. } = account;
            let is_settled = account.written + account.deleted + account.kept > 0;
            if read + rejected > 0 || !is_settled {
                shedding.unspooled.push(Account { table: account.table.clone(), read, rejected, ..Account::default() });
            }
            settled.extend(is_settled.then_some(Account { read: 0, rejected: 0, ..account }));
        }
        self.book(reading, settled)
    }

    pub(super) fn book_spooled(&self, reading: &mut Reading) -> Result<()> {
        let accounts = reading.shedding.as_mut().map(|shedding| std::mem::take(&mut shedding.unspooled));
        self.book(reading, accounts.unwrap_or_default())
    }

    fn book(&self, reading: &Reading, accounts: Vec<Account>) -> Result<()> {
        let Some(errand) = self.errand(reading.place.run).filter(|_| !accounts.is_empty()) else { return Ok(()) };
        errand.change(|run| accounts.into_iter().for_each(|account| add(&mut run.accounts, account)));
        self.harbour.history.jot(&errand.view())
    }
}

impl Errand {
    pub(super) fn forget_rejected(&self) {
        self.change(|run| {
            for account in &mut run.accounts {
                account.read = account.read.saturating_sub(std::mem::take(&mut account.rejected));
            }
        });
    }

    /// For a run of which all is applied and shed.
    pub(super) fn close_accounts(&self) {
        let mut notes = Vec::new();
        self.change(|run| notes = close(&mut run.accounts));
        notes.into_iter().for_each(|note| self.note(note));
    }
}

fn add(accounts: &mut Vec<TableAccount>, Account { table, read, written, rejected, deleted, kept }: Account) {
    let account = TableAccount { table, read, written, rejected, deleted, kept };
    match accounts.iter().position(|it| it.table == account.table) {
        Some(at) => accounts[at] += &account,
        None if accounts.len() == MAX_ACCOUNTS - 1 => accounts.push(TableAccount { table: OTHERS.into(), ..account }),
        None if accounts.len() < MAX_ACCOUNTS => accounts.push(account),
        None => accounts[MAX_ACCOUNTS - 1] += &account,
    }
}

/// A crash can come between a deed and its count, and a run may finish the deleting of one that was stopped. What the
/// other counts prove is made up for. Returns what to say of that, and of the rest.
fn close(accounts: &mut [TableAccount]) -> Vec<String> {
    let (mut is_inferred, mut unknown) = (false, 0);
    for account in accounts {
        let written =
            account.written.max(account.deleted + account.kept).max(account.read.saturating_sub(account.rejected));
        let read = written + account.rejected;
        is_inferred |= (read, written) != (account.read, account.written);
        unknown += written - account.deleted - account.kept;
        (account.read, account.written) = (read, written);
    }
    let inferred = "the run was interrupted or finished an earlier one's work, so some rows count as read or written \
                    because the other counts prove it";
    let unknown = (unknown > 0).then(|| {
        format!("an interruption lost the count of {}: each was deleted or kept", count(unknown, "written row"))
    });
    is_inferred.then(|| inferred.to_owned()).into_iter().chain(unknown).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Read, written, rejected, deleted and kept.
    fn closed([read, written, rejected, deleted, kept]: [u64; 5]) -> ([u64; 5], String) {
        let mut accounts = [TableAccount { table: "t".into(), read, written, rejected, deleted, kept }];
        let notes = close(&mut accounts).join("\n");
        let [TableAccount { read, written, rejected, deleted, kept, .. }] = accounts;
        ([read, written, rejected, deleted, kept], notes)
    }

    #[test]
    fn counts_that_add_up_are_left_alone_and_no_others_are_changed_silently() {
        assert_eq!(closed([10, 9, 1, 7, 2]), ([10, 9, 1, 7, 2], String::new()));
        for crashed in [[5, 9, 1, 7, 2], [10, 4, 1, 7, 2]] {
            let (counts, notes) = closed(crashed);
            assert!(counts == [10, 9, 1, 7, 2] && notes.contains("was interrupted"), "{crashed:?}");
        }
        let (counts, notes) = closed([10, 6, 1, 4, 2]);
        assert!(counts == [10, 9, 1, 4, 2] && notes.contains("3 written rows"), "{notes}");
    }

    #[test]
    fn any_number_of_tables_keeps_its_total() {
        let mut accounts = Vec::new();
        for shard in (0..1000).chain(0..1000) {
            add(&mut accounts, Account { table: format!("orders_{shard}"), read: 1, ..Account::default() });
        }
        assert_eq!((accounts.len(), accounts[0].read, &accounts[199].table[..]), (MAX_ACCOUNTS, 2, OTHERS));
        assert_eq!(accounts.iter().map(|account| account.read).sum::<u64>(), 2000);
    }
}
