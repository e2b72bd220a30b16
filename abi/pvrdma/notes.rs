// SPDX-License-Identifier: GPL-2.0

//! What a provider tells a device that has a sanitizer. `Documentation/pvrdma-processes.rst`
//! specifies it.

constants! {
    /// In each doorbell page. It reads as 1 if the device wants notes, after all earlier writes.
    UAR_SANITIZER_OFFSET: usize = 24;
    /// Takes the words of a note, one by one.
    UAR_NOTE_WORD_OFFSET: usize = 28;
    /// Takes its kind, which ends it.
    UAR_NOTE_END_OFFSET: usize = 32;
    MAX_NOTE_WORDS: usize = 2048;

    NOTE_PROCESS: u32 = 1;
    NOTE_STACK: u32 = 2;
    NOTE_QP_SIZES: u32 = 3;
    NOTE_SRQ_SIZE: u32 = 4;
    NOTE_CQ_SIZE: u32 = 5;
    NOTE_SRQ_POSTED: u32 = 6;
    NOTE_DESTROY_REGION: u32 = 7;
    NOTE_DESTROY_AH: u32 = 8;
    NOTE_DESTROY_QUEUE: u32 = 9;
    NOTE_UNPOLLED: u32 = 10;

    /// Where `num_sge` and `total_len` of a request have its stack, and its CQ's count of polls.
    WQE_MARK_SHIFT: u32 = 16;
    /// Where the reserved bytes of an address vector have the number of its handle.
    AV_HANDLE_OFFSET: usize = 2;
    /// After so many posts of a stack, a provider need not wait for the device to see each.
    WATCHED_POSTS: u32 = 8;
}
