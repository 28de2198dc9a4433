//! Forged and damaged objects, loose and packed.

use realm_inspector::blob_id;

use super::*;

fn loose_path(id: &str) -> String {
    format!(".git/objects/{}/{}", &id[..2], &id[2..])
}

/// A zlib stream that does not compress.
fn deflate(bytes: &[u8]) -> Vec<u8> {
    let (low, high) = bytes.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % 65521;
        (low, (high + low) % 65521)
    });
    let length = bytes.len() as u16;
    [
        &[0x78, 1, 1][..],
        &length.to_le_bytes(),
        &(!length).to_le_bytes(),
        bytes,
        &(high << 16 | low).to_be_bytes(),
    ]
    .concat()
}

impl Repo {
    fn check_loose(&self, bytes: &[u8], id: &str) -> Result<(), Unreadable> {
        self.inspector.check_loose_object(self.unnamed(bytes).as_fd(), id)
    }

    fn check_pack(&self, pack: &[u8], index: &[u8]) -> Result<(), Unreadable> {
        self.inspector.check_pack(
            self.unnamed(pack).as_fd(),
            self.unnamed(index).as_fd(),
            self.repository.hash,
        )
    }

    /// A pack of the whole repository, and its index.
    fn pack(&self, options: &str) -> (Vec<u8>, Vec<u8>) {
        let name = self.sh(&format!(
            "rm -f ../p-*; git pack-objects -q --all --no-reuse-delta {options} ../p < /dev/null"
        ));
        (self.bytes(&format!("../p-{name}.pack")), self.bytes(&format!("../p-{name}.idx")))
    }
}

#[test]
fn a_loose_object_must_hash_to_its_name() {
    for hash in HASHES {
        let repo = Repo::with(hash);
        for content in [&b""[..], b"good", &[7; 3 << 20]] {
            let id = repo.store("blob", content);
            assert_eq!(id, blob_id(content, repo.repository.hash));
            assert_eq!(repo.check_loose(&repo.bytes(&loose_path(&id)), &id), Ok(()));
        }
        let id = blob_id(b"good", repo.repository.hash);
        let good = deflate(b"blob 4\0good");
        assert_eq!(repo.check_loose(&good, &id), Ok(()));
        assert_refused(repo.check_loose(&deflate(b"blob 4\0evil"), &id), "does not match its id");
        for odd in [&b"blob 4\0good more"[..], b"blob 5\0good", b"blob 04\0good", b"blob 4", b""] {
            assert_refused(repo.check_loose(&deflate(odd), &id), "is damaged");
        }
        assert_refused(repo.check_loose(&[&good[..], b"more"].concat(), &id), "is damaged");
        assert!((0..good.len()).all(|length| repo.check_loose(&good[..length], &id).is_err()));
        assert_never_crashed(&repo);
    }
}

#[test]
fn no_judgement_rests_on_a_forged_object() {
    let repo = Repo::new();
    let tip = repo.sh("aside 'put hooks/a evil; save'");
    for (forged, harmless) in [(":hooks/a", ":hooks/old"), (":hooks", ":src"), ("", "^")] {
        let [forged, harmless] =
            [forged, harmless].map(|end| loose_path(&repo.sh(&format!("git rev-parse {tip}{end}"))));
        repo.sh(&format!("mv {forged} ../held; cp {harmless} {forged}"));
        assert_refused(repo.gains_of(&tip), "is damaged");
        repo.sh(&format!("mv -f ../held {forged}"));
    }
}

#[test]
fn each_form_of_pack_that_git_writes_passes() {
    for hash in HASHES {
        let repo = Repo::with(hash);
        repo.sh("head -c 1500000 /dev/urandom > noise; seq 30000 > list
                 for n in $(seq 12); do sed -i ${n}000d list; git add .; save; done; git tag -am one v1");
        for options in ["", "--delta-base-offset", "--index-version=1", "--index-version=2,0x40"] {
            let (pack, index) = repo.pack(options);
            assert_eq!(repo.check_pack(&pack, &index), Ok(()), "{options}");
        }
        let name = repo.sh("git pack-objects -q ../empty < /dev/null");
        let [pack, index] = ["pack", "idx"].map(|end| repo.bytes(&format!("../empty-{name}.{end}")));
        assert_eq!(repo.check_pack(&pack, &index), Ok(()));
    }
}

#[test]
fn objects_are_found_in_each_form_of_pack_and_through_alternates() {
    for options in ["--delta-base-offset", "--index-version=1", "--index-version=2,0x40"] {
        let repo = Repo::new();
        let tip = repo.sh("aside 'for n in 300 301 302; do seq $n > .env; git add .; save; done'");
        repo.sh(&format!(
            r#"git tag keep {tip}; mkdir -p '../far"/pack' ../near/info
               git pack-objects -q --all {options} '../far"/pack/pack' < /dev/null; rm -r .git/objects/??
               printf '# note\n../../../near\n' > .git/objects/info/alternates
               printf '"../far\\""\n../project/.git/objects\n' > ../near/info/alternates; git fsck"#
        ));
        let files = repo.gains_of(&tip).unwrap().files;
        assert!(files.len() == 3 && files.iter().all(|gain| gain.content.is_some()));
    }
}

/// A pack of these entries, and a version 1 index that gives them these ids.
fn pack_of(entries: &[(&str, Vec<u8>)]) -> (Vec<u8>, Vec<u8>) {
    let mut pack = [&b"PACK\0\0\0\x02"[..], &(entries.len() as u32).to_be_bytes()].concat();
    let mut rows = Vec::new();
    for (id, entry) in entries {
        rows.push((unhex(id), pack.len() as u32));
        pack.extend(entry);
    }
    rows.sort();
    let fanout = (0..=255).map(|byte| rows.iter().filter(|(id, _)| id[0] <= byte).count() as u32);
    let mut index: Vec<u8> = fanout.flat_map(u32::to_be_bytes).collect();
    index.extend(rows.iter().flat_map(|(id, offset)| [&offset.to_be_bytes()[..], id].concat()));
    pack.extend([0; 20]);
    index.extend([0; 40]);
    (pack, index)
}

#[test]
fn a_forged_pack_is_refused() {
    let repo = Repo::new();
    let [good, better] = [&b"good"[..], b"good!"].map(|content| blob_id(content, HashKind::Sha1));
    let whole = |content: &[u8; 4]| [&[0x34][..], &deflate(content)].concat();
    // Copies the four bytes of its base, and adds one.
    let delta =
        |base: &str, added: u8| [&[0x76][..], &unhex(base), &deflate(&[4, 5, 0x90, 4, 1, added])].concat();
    let check = |entries: &[(&str, Vec<u8>)]| {
        let (pack, index) = pack_of(entries);
        repo.check_pack(&pack, &index)
    };
    assert_eq!(check(&[(&better, delta(&good, b'!')), (&good, whole(b"good"))]), Ok(()));

    let mismatch = "does not match its id";
    assert_refused(check(&[(&good, whole(b"evil"))]), mismatch);
    assert_refused(check(&[(&good, whole(b"good")), (&good, whole(b"evil"))]), mismatch);
    assert_refused(check(&[(&good, whole(b"evil")), (&better, delta(&good, b'!'))]), mismatch);
    assert_refused(check(&[(&good, whole(b"good")), (&better, delta(&good, b'?'))]), mismatch);
    assert_refused(check(&[(&better, delta(&good, b'!'))]), "damaged");
    assert_refused(check(&[(&good, [whole(b"good"), whole(b"evil")].concat())]), "damaged");

    let circle = [(good.as_str(), delta(&better, b'!')), (&better, delta(&good, b'!'))];
    assert_refused(check(&circle), "damaged");
    let (pack, index) = pack_of(&circle);
    repo.world.write(".git/objects/pack/circle.pack", pack);
    repo.world.write(".git/objects/pack/circle.idx", index);
    assert_refused(repo.gains_of(&good), "damaged");
}

#[test]
fn damage_to_a_pack_or_to_the_ids_and_offsets_of_its_index_is_noticed() {
    let repo = Repo::new();
    repo.sh("for n in 100 101; do seq $n > list; git add .; save; done");
    let (pack, index) = repo.pack("--delta-base-offset --index-version=1");
    // Some bytes can change and mean the same: the pack's version, and the padding in a zlib stream.
    let unnoticed = each_damage(&pack).filter(|pack| repo.check_pack(pack, &index).is_ok()).count();
    assert!(unnoticed < 10, "{unnoticed}");
    let own_checksum = 2 * 20;
    let unnoticed = each_damage(&index).filter(|index| repo.check_pack(&pack, index).is_ok()).count();
    assert_eq!(unnoticed, own_checksum);
    assert_never_crashed(&repo);
}
