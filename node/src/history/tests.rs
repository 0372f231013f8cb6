use tempfile::TempDir;

use super::*;
use crate::report::State;
use crate::schedule::Agenda;

fn folder() -> (TempDir, Folder) {
    let root = TempDir::new().unwrap();
    let folder = Folder::new(root.path()).unwrap();
    std::fs::create_dir(folder.data()).unwrap();
    (root, folder)
}

fn accept(history: &History, occasion: Occasion<'_>) -> Run {
    let request = Request::Job { name: "docs".into(), options: Options::default() };
    history.accept(&request, &Targets(vec!["hq:files".parse().unwrap()]), occasion).unwrap()
}

fn ended(run: Run) -> Run {
    Run { state: State::Applied, ended: Some(Timestamp::now()), ..run }
}

#[test]
fn news_comes_in_the_order_of_events_and_outlasts_a_restart() {
    let (_root, folder) = folder();
    let history = History::open(&folder).unwrap();
    let [first, second, routine] = [(); 3].map(|()| ended(accept(&history, Occasion::default())));
    let (latest, missed) = (history.latest_news(), ferry_protocol::monitor::Missed::default());
    history.end(&routine, &Sequel { is_forgotten: true, can_lead: true, retry: None }).unwrap();
    assert!(!latest.has_changed().unwrap());
    history.end(&second, &Sequel::default()).unwrap();
    history.plan("docs", &Agenda::default(), Some(&missed)).unwrap();
    history.end(&first, &Sequel::default()).unwrap();
    assert_eq!(*latest.borrow(), 3);

    let history = History::open(&folder).unwrap();
    let all = [(1, News::Ended(second.into())), (2, News::Missed(missed)), (3, News::Ended(first.into()))];
    assert_eq!(history.news_after(0, 10).unwrap(), all);
    assert_eq!(history.news_after(1, 1).unwrap(), all[1..2]);
    assert_eq!((*history.latest_news().borrow(), history.last_success("docs").unwrap()), (3, routine.id));
}
