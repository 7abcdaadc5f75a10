use crate::samples::*;
use levada_journal::{
    Group, Import, ImportedRun, Index, LineageWriter, Location, Progress, ResultFile, Timing,
};
use levada_model::record::{Output, RunId};
use levada_model::{Content, Digest, Place, StepId, TreeEntry};

on_both!(
    what_is_committed_is_found_again,
    a_repeated_commit_adds_nothing,
    a_commit_that_reuses_a_number_is_refused_whole,
    long_lineage_is_read_in_order_and_can_be_voided,
    lost_files_are_marked,
    result_files_are_known_by_folder,
    a_parcel_may_be_large,
    an_import_is_added_once_and_stands_apart,
);

fn what_is_committed_is_found_again(location: &Location) {
    let (mut journal, mut lineage) = (open(location), LineageWriter::default());
    let run = begin(&mut journal);
    let latest = Progress { workers: vec!["w1".into()], ..progress(7) };
    for number in 0..3 {
        journal.commit(run, &group(&mut lineage, number), &latest).unwrap();
    }
    let mut journal = open(location);
    assert_has_groups(&journal, run, 3);
    let [summary] = &journal.runs().unwrap()[..] else { panic!("not one run") };
    assert_eq!((summary.id, summary.started, &summary.holder), (run, 1 << 50, &None));
    assert_eq!(journal.progress(run).unwrap().unwrap().workers, ["w1"]);
    assert!(journal.progress(RunId(2)).unwrap().is_none());
    assert!(journal.bookmarks("w").unwrap().is_empty());
    assert_eq!(journal.machine(first_of(run, 1)).unwrap(), "nöde?1");
    assert_eq!(journal.observed(first_of(run, 1)).unwrap(), []);
    assert_eq!(journal.stamps::<std::collections::HashMap<_, _>>("*.txt").unwrap().len(), 3);
    let find = |by| {
        let index = Index::load(&journal, SIGNATURE, by, |_| true).unwrap();
        index.find(&journal, record(2).fingerprint, &key(2)).unwrap()
    };
    assert_eq!((find(run), find(RunId(2))), (None, Some((first_of(run, 2), record(2)))));

    let head = journal.batch_heads().unwrap()[0];
    journal.replace_places(&[(head, vec![record(8)])]).unwrap();
    assert_eq!(journal.batch(head).unwrap(), [record(8)]);
    journal.check_integrity().unwrap();
}

fn a_repeated_commit_adds_nothing(location: &Location) {
    let (mut journal, mut lineage) = (open(location), LineageWriter::default());
    let run = begin(&mut journal);
    for number in 0..3 {
        let mut group = group(&mut lineage, number);
        group.voids_lineage = number == 0;
        group.stamps[0].replace = number == 1;
        journal.commit(run, &group, &progress(number)).unwrap();
        journal.commit(run, &group, &progress(number)).unwrap();
    }
    assert_has_groups(&journal, run, 3);
    assert_eq!(journal.stamps::<std::collections::HashMap<_, _>>("*.txt").unwrap().len(), 2);
}

fn a_commit_that_reuses_a_number_is_refused_whole(location: &Location) {
    let mut journal = open(location);
    let run = begin(&mut journal);
    journal.commit(run, &group(&mut LineageWriter::default(), 0), &progress(1)).unwrap();
    let mut same_batch = Group::default();
    same_batch.add_batch(&batch(0, record(5))).unwrap();
    for clash in [same_batch, group(&mut LineageWriter::default(), 1)] {
        assert!(journal.commit(run, &clash, &progress(2)).is_err());
    }
    assert!(journal.begin_run(run, 5, "other", &plan("other"), &[], &progress(2)).is_err());
    assert_has_groups(&journal, run, 1);
    assert_eq!(journal.progress(run).unwrap().unwrap().seconds, 1.0);
}

fn long_lineage_is_read_in_order_and_can_be_voided(location: &Location) {
    let (mut journal, mut lineage) = (open(location), LineageWriter::default());
    let (run, mut pages) = (begin(&mut journal), Group::default());
    for number in 0..300 {
        lineage.add_entry(&mut pages, StepId(0), &entry(number)).unwrap();
        lineage.flush(&mut pages);
    }
    journal.commit(run, &pages, &progress(0)).unwrap();
    assert_eq!(entries(&journal, run, 0), Vec::from_iter((0..300).map(entry)));
    let mut again = group(&mut LineageWriter::default(), 0);
    again.voids_lineage = true;
    journal.commit(run, &again, &progress(0)).unwrap();
    assert_has_groups(&journal, run, 1);
}

fn lost_files_are_marked(location: &Location) {
    let object = |bytes: &[u8]| Content::at(bytes, Place::Object);
    let file = |path: &str| TreeEntry { path: path.into(), file: Some(object(path.as_bytes())) };
    let folder = Content::tree(vec![file("here"), file("gone")]);
    let outputs = [object(b"gone"), folder, object(b"here"), Content::inline(b"gone")];
    let mut made = record(0);
    made.attempt.result = Ok(outputs.iter().map(|it| Output::new("", it.clone())).collect());
    made.attempt.log = Some(object(b"gone").into());
    let mut group = Group::default();
    group.add_batch(&batch(0, made)).unwrap();
    group.mark_lost(&[Digest::of(b"gone")]).unwrap();

    let mut journal = open(location);
    let run = begin(&mut journal);
    journal.commit(run, &group, &progress(0)).unwrap();
    let attempt = journal.record(first_of(run, 0)).unwrap().attempt;
    let [file, folder, kept, inline] = outputs;
    assert_eq!(
        Vec::from_iter(attempt.result.unwrap().into_iter().map(|output| output.content)),
        [file.moved(Place::Lost), folder.moved(Place::Lost), kept, inline]
    );
    assert!(attempt.log.unwrap().is_dropped());
}

fn result_files_are_known_by_folder(location: &Location) {
    let journal = open(location);
    let files = |path: &str| [ResultFile { path: path.into(), digest: SIGNATURE, stamp: None }];
    for workflow in ["é%/a", "é%/b", "é%/deep/c", "éx/d", "e", "f"] {
        journal.set_result_files(workflow, &files("earlier")).unwrap();
        journal.set_result_files(workflow, &files(workflow)).unwrap();
    }
    assert_eq!(journal.result_files("é%/a").unwrap(), files("é%/a"));
    assert_eq!(journal.neighbours_result_files("é%/a").unwrap(), files("é%/b"));
    assert_eq!(journal.neighbours_result_files("e").unwrap(), files("f"));
    journal.set_result_files("f", &[]).unwrap();
    assert_eq!(journal.result_files("f").unwrap(), []);
}

fn a_parcel_may_be_large(location: &Location) {
    let (mut journal, parcel) = (open(location), vec![7; 4 << 20]);
    let run = crate::samples::submit_with(&mut journal, &parcel, 0);
    assert!(journal.parcel(run).unwrap() == parcel);
}

fn an_import_is_added_once_and_stands_apart(location: &Location) {
    let import = Import {
        format: "DAX".into(),
        system: None,
        timing: Timing::Whole,
        machines: Vec::new(),
        repeats_file_names: false,
    };
    let (digest, identities) = (Digest::of(b"trace"), Vec::new());
    let new = ImportedRun {
        digest,
        import,
        started: 0,
        plan: plan("w"),
        identities,
        progress: progress(3),
    };
    let (mut journal, mut rival) = (open(location), Some(open(location)));
    assert!(journal.import("t.xml", &new, |_| anyhow::bail!("no contents")).is_err());
    let contents = |_| {
        // It takes the number that was offered.
        rival.take().iter_mut().for_each(|rival| _ = submit(rival));
        Ok(group(&mut LineageWriter::default(), 0))
    };
    assert_eq!(journal.import("t.xml", &new, contents).unwrap(), (RunId(2), true));
    assert_eq!(journal.import("u.xml", &new, |_| unreachable!()).unwrap(), (RunId(2), false));

    let [summary] = &journal.imported_runs().unwrap()[..] else { panic!("not one import") };
    assert_eq!((summary.id, summary.import.as_ref()), (RunId(2), Some(&new.import)));
    assert!(journal.runs().unwrap().iter().map(|run| run.id).eq([RunId(1)]));
    assert_eq!(journal.run_before(RunId(3)).unwrap(), Some(RunId(1)));
    assert!(journal.batch_heads().unwrap().is_empty());
    let record = journal.record(first_of(RunId(2), 0)).unwrap();
    let index = Index::load(&journal, SIGNATURE, RunId(3), |_| true).unwrap();
    assert!(index.find(&journal, record.fingerprint, &Default::default()).unwrap().is_none());
}
